package guest

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// describe works out a command's user, environment and program.
func (s *server) describe(e channel.Exec) (p workload.Process, err error) {
	if len(e.Args) == 0 {
		return p, errors.New("the command is empty")
	}
	p = workload.Process{ID: e.ID, Args: e.Args, Dir: string(e.Dir)}
	var userEnv []string
	if s.Account != nil {
		if err := s.Account.admit(e.User); err != nil {
			return p, err
		}
	} else if e.User != "" && e.User != "root" && e.User != "0" {
		if !s.Range {
			return p, fmt.Errorf("cannot run as %q: this sandbox has a single user id. See: paddock doctor", e.User)
		}
		if p.User, userEnv, err = lookUpUser(e.User); err != nil {
			return p, err
		}
	}
	var search string
	at := map[string]int{}
	for _, entry := range slices.Concat(s.Env, userEnv, e.Env) {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" {
			search = value
		}
		if i, seen := at[name]; seen {
			p.Env[i] = entry
		} else {
			at[name], p.Env = len(p.Env), append(p.Env, entry)
		}
	}
	p.Path, err = lookUpProgram(e.Args[0], search, p.Dir)
	return p, err
}

func lookUpProgram(name, search, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for folder := range strings.SplitSeq(search, ":") {
		if !path.IsAbs(folder) {
			folder = dir + "/" + folder
		}
		var stat unix.Stat_t
		if file := folder + "/" + name; unix.Stat(file, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
			return file, nil
		}
	}
	return "", &channel.Error{Message: fmt.Sprintf("%q is not a program on the sandbox's PATH", name), Errno: int(unix.ENOENT), Program: true}
}

// lookUpUser takes a name or a number, which need not be in /etc/passwd.
func lookUpUser(user string) (*syscall.Credential, []string, error) {
	account, accounts := []string{user, "", user, user, "", "/"}, table("/etc/passwd", 7)
	if i := slices.IndexFunc(accounts, func(row []string) bool { return row[0] == user || row[2] == user }); i >= 0 {
		account = accounts[i]
	} else if strings.Trim(user, "0123456789") != "" {
		return nil, nil, fmt.Errorf("the sandbox has no user %q", user)
	}
	uid, uidErr := strconv.ParseUint(account[2], 10, 16)
	gid, gidErr := strconv.ParseUint(account[3], 10, 16)
	if uidErr != nil || gidErr != nil || uid == workload.GuestID {
		return nil, nil, fmt.Errorf("user %q has an id that is not between 0 and %d", user, workload.GuestID-1)
	}
	who := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	for _, row := range table("/etc/group", 4) {
		if id, err := strconv.ParseUint(row[2], 10, 16); err == nil && slices.Contains(strings.Split(row[3], ","), account[0]) {
			who.Groups = append(who.Groups, uint32(id))
		}
	}
	return who, []string{"HOME=" + account[5], "USER=" + account[0], "LOGNAME=" + account[0]}, nil
}

// table reads a file of the workload's, which may be anything.
func table(name string, columns int) (rows [][]string) {
	f, err := openRegular(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 256<<10))
	for line := range strings.SplitSeq(string(text), "\n") {
		if row := strings.SplitN(line, ":", columns); len(row) == columns {
			rows = append(rows, row)
		}
	}
	return rows
}
