package envd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Home is the default user's folder.
const Home = "/home/user"

const (
	userName = "user"
	firstID  = 1000
	// maxTable is as much of /etc/passwd or /etc/group as the guest reads.
	maxTable = 256 << 10
)

// account is a user of the sandbox.
type account struct {
	// name is for [sandbox.Command.User].
	name, home string
	owner      channel.Owner
}

// resolve makes a path absolute.
func (a account) resolve(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return path.Join(a.home, name[1:])
	} else if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(a.home, name)
}

// env is what an account's commands need beside what the sandbox gives that user.
func (c *Call) env(a account) map[string]string {
	env := map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": c.About.SandboxID, "E2B_TEMPLATE_ID": c.About.TemplateID}
	if a.name == "" {
		env["HOME"] = a.home
	}
	return env
}

// owning returns a context under which new files are the account's.
func (a account) owning(ctx context.Context) context.Context { return channel.WithOwner(ctx, a.owner) }

// caller returns the user that an RPC names.
func (c *Call) caller() (account, error) {
	name, _, _ := c.R.BasicAuth()
	return c.account(name)
}

func (c *Call) account(name string) (account, error) {
	switch name {
	case "root": // It must work even if the sandbox has spoilt its accounts.
		return account{name: name, home: "/root"}, nil
	case "", userName:
		return c.State.user.get(c.ctx(), c.Sandbox)
	}
	users, err := readTable(c.ctx(), c.Sandbox, "/etc/passwd")
	if a, ok := users.account(name); ok || err != nil {
		return a, err
	}
	return account{}, api.Unauthorized.Errorf("the sandbox has no user %.80q", name)
}

// defaultUser is made ready by the first call that needs it.
type defaultUser struct {
	mu    sync.Mutex
	ready *account
}

func (u *defaultUser) get(ctx context.Context, sb *sandbox.Sandbox) (account, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ready == nil {
		a, err := prepareUser(ctx, sb)
		if err != nil {
			return a, fmt.Errorf("make the user %q ready (root can mend that): %w", userName, err)
		}
		u.ready = &a
	}
	return *u.ready, nil
}

// prepareUser adds the user and its home where an image lacks them.
func prepareUser(ctx context.Context, sb *sandbox.Sandbox) (account, error) {
	users, err := readTable(ctx, sb, "/etc/passwd")
	a, found := users.account(userName)
	if err == nil && !found {
		a, err = addUser(ctx, sb, users)
	}
	if err != nil {
		return a, err
	}
	home, err := sb.Stat(ctx, a.home)
	if err != nil || home.UID != int(a.owner.UID) {
		if err = sb.MakeDir(a.owning(ctx), a.home); err == nil {
			home, err = sb.Stat(ctx, a.home)
		}
	}
	if home.UID != int(a.owner.UID) { // The sandbox has root's id and no other.
		a = account{home: a.home}
	}
	return a, err
}

func addUser(ctx context.Context, sb *sandbox.Sandbox, users table) (account, error) {
	groups, err := readTable(ctx, sb, "/etc/group")
	if err != nil {
		return account{}, err
	}
	id, userNames, groupNames := firstID, users.names(), groups.names()
	for userNames[id] != "" || groupNames[id] != "" && groupNames[id] != userName {
		id++
	}
	if groupNames[id] == "" {
		err = sb.WriteFile(ctx, "/etc/group", groups.with(fmt.Sprintf("%s:x:%d:", userName, id)))
	}
	if err == nil {
		err = sb.WriteFile(ctx, "/etc/passwd", users.with(fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/bash", userName, id, Home)))
	}
	return account{userName, Home, channel.Owner{UID: uint16(id), GID: uint16(id)}}, err
}

// table is the text of /etc/passwd or /etc/group, which the sandbox may have filled with anything.
type table string

func readTable(ctx context.Context, sb *sandbox.Sandbox, name string) (table, error) {
	f, err := sb.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxTable+1))
	if len(text) > maxTable {
		return "", fmt.Errorf("%s is larger than %d bytes", name, maxTable)
	}
	return table(text), err
}

func (t table) rows() (rows [][]string) {
	for line := range strings.SplitSeq(string(t), "\n") {
		if row := strings.Split(line, ":"); len(row) >= 4 {
			rows = append(rows, row)
		}
	}
	return rows
}

func (t table) with(line string) []byte {
	return []byte(strings.TrimLeft(strings.TrimRight(string(t), "\n")+"\n"+line+"\n", "\n"))
}

func (t table) account(name string) (account, bool) {
	rows := t.rows()
	i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == name && len(row) >= 7 })
	if i < 0 {
		return account{}, false
	}
	uid, uidErr := strconv.ParseUint(rows[i][2], 10, 16)
	gid, gidErr := strconv.ParseUint(rows[i][3], 10, 16)
	return account{name, path.Join("/", rows[i][5]), channel.Owner{UID: uint16(uid), GID: uint16(gid)}}, uidErr == nil && gidErr == nil
}

// names are those of users or of groups, by their ids.
type names map[int]string

func (t table) names() names {
	const longest = 64
	all := names{}
	for _, row := range t.rows() {
		if id, err := strconv.Atoi(row[2]); err == nil && all[id] == "" && len(row[0]) <= longest {
			all[id] = row[0]
		}
	}
	return all
}

func (n names) of(id int) string { return cmp.Or(n[id], strconv.Itoa(id)) }
