package fleet

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Expires is 0 for a sandbox at rest. The state "deleting" hides a row until its files are gone.
var schema = []string{
	`CREATE TABLE paddock_sandboxes (
		id TEXT NOT NULL PRIMARY KEY,
		tenant TEXT NOT NULL,
		name TEXT,
		idempotency_key TEXT,
		created BIGINT NOT NULL,
		owner TEXT NOT NULL,
		state TEXT NOT NULL,
		expires BIGINT NOT NULL,
		detail $BYTES NOT NULL,
		UNIQUE (tenant, name),
		UNIQUE (tenant, idempotency_key))`,
	`CREATE INDEX paddock_sandboxes_expires ON paddock_sandboxes (expires)`,
	`CREATE TABLE paddock_deleted_sandboxes (id TEXT NOT NULL PRIMARY KEY, deleted BIGINT NOT NULL)`,
}

const deleting api.State = "deleting"

var idForm = regexp.MustCompile(`^[0-9a-f]{20}$`)

// Info is what is known of a sandbox without waking it.
type Info struct {
	api.Sandbox
	Tenant string
	// Extra is that of the [Spec].
	Extra json.RawMessage

	owner  string
	detail detail
}

// detail is the sealed part of a row. It changes only through the schema's migrations.
type detail struct {
	Seed     []byte            `json:"seed"`
	Digest   string            `json:"digest,omitempty"`
	Image    string            `json:"image,omitempty"`
	Home     string            `json:"home,omitempty"`
	From     string            `json:"from,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Policy   egress.Policy     `json:"policy"`
	Secrets  map[string]string `json:"secrets,omitempty"`
	Source   json.RawMessage   `json:"source,omitempty"`
	Asked    api.Limits        `json:"asked"`
	Limits   api.Limits        `json:"limits"`
	// TimeoutMS is what the sandbox gets when it wakes from rest.
	TimeoutMS  int64           `json:"timeoutMs"`
	OnExpiry   string          `json:"onExpiry"`
	Generation int             `json:"generation"`
	Notices    []string        `json:"notices,omitempty"`
	Extra      json.RawMessage `json:"extra,omitempty"`
	Task       string          `json:"task,omitempty"`
}

// Token returns 32 hexadecimal digits that nobody can guess, and that are the same for
// this sandbox and purpose.
func (i Info) Token(purpose string) string {
	mac := hmac.New(sha256.New, i.detail.Seed)
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Network returns the egress policy, with what belongs to it.
func (i Info) Network() Network { return Network{i.detail.Policy, i.detail.Secrets, i.detail.Source} }

// StoreName is the sandbox's name in the back end and in its tenant's store.
func (i Info) StoreName() string { return i.Tenant + "." + i.ID }

// SandboxOf returns the id in a StoreName, and nothing for any other name.
func SandboxOf(storeName string) string {
	if _, id, _ := strings.Cut(storeName, "."); idForm.MatchString(id) {
		return id
	}
	return ""
}

// show copies the detail into the fields that others read.
func (i *Info) show() {
	d := i.detail
	i.Image, i.From, i.Metadata, i.Limits, i.OnExpiry = d.Image, d.From, d.Metadata, d.Limits, d.OnExpiry
	i.Generation, i.Notices, i.Extra = d.Generation, d.Notices, d.Extra
}

func (i Info) purpose() string { return "sandbox " + i.StoreName() }

func (i Info) expiresMS() int64 {
	if i.Expires.IsZero() {
		return 0
	}
	return i.Expires.UnixMilli()
}

func after(d time.Duration) time.Time { return time.Now().Add(d).UTC().Truncate(time.Millisecond) }

func (f *Fleet) query(ctx context.Context, where string, args ...any) (all []Info, err error) {
	err = f.state.Each(ctx, func(scan state.Scan) error {
		var i Info
		var created, expires int64
		var sealed []byte
		if err := scan(&i.ID, &i.Tenant, &i.Name, &created, &i.owner, (*string)(&i.State), &expires, &sealed); err != nil {
			return err
		}
		if i.Created = time.UnixMilli(created).UTC(); expires != 0 {
			i.Expires = time.UnixMilli(expires).UTC()
		}
		if err := f.state.Unseal(sealed, i.purpose(), &i.detail); err != nil {
			return fmt.Errorf("the record of sandbox %s: %w", i.ID, err)
		}
		i.show()
		all = append(all, i)
		return nil
	}, `SELECT id, tenant, coalesce(name, ''), created, owner, state, expires, detail FROM paddock_sandboxes WHERE `+where, args...)
	return all, err
}

func notFound(ref string) error { return api.NotFound.Errorf("there is no sandbox %.80q", ref) }

func (f *Fleet) one(ctx context.Context, ref, where string, args ...any) (Info, error) {
	all, err := f.query(ctx, "state <> 'deleting' AND "+where, args...)
	if err != nil {
		return Info{}, err
	} else if len(all) == 0 {
		return Info{}, notFound(ref)
	}
	return all[0], nil
}

// Find returns any tenant's sandbox. The caller must then check a [Info.Token].
func (f *Fleet) Find(ctx context.Context, id string) (Info, error) {
	if l := f.liveByID(id); l != nil {
		return l.Info(), nil
	} else if !idForm.MatchString(id) {
		return Info{}, notFound(id)
	}
	return f.one(ctx, id, "id = $1", id)
}

// Get returns one of a tenant's sandboxes.
func (f *Fleet) Get(ctx context.Context, tenant, ref string) (Info, error) {
	if checkName(ref) == nil {
		return f.one(ctx, ref, "tenant = $1 AND name = $2", tenant, ref)
	}
	i, err := f.Find(ctx, ref)
	if err == nil && i.Tenant != tenant {
		return Info{}, notFound(ref)
	}
	return i, err
}

// List returns all of a tenant's sandboxes, newest first.
func (f *Fleet) List(ctx context.Context, tenant string) ([]Info, error) {
	return f.query(ctx, "tenant = $1 AND state <> 'deleting' ORDER BY created DESC, id DESC", tenant)
}

// Cursor sorts as [Fleet.List] does, from high to low.
func (i Info) Cursor() string { return fmt.Sprintf("%012x%s", i.Created.UnixMilli(), i.ID) }

// page is List for at most limit sandboxes, after the one with a cursor.
func (f *Fleet) page(ctx context.Context, tenant, cursor string, limit int) ([]Info, error) {
	created, id := int64(math.MaxInt64), ""
	if _, err := fmt.Sscanf(cursor, "%12x%s", &created, &id); cursor != "" && (err != nil || !idForm.MatchString(id)) {
		return nil, api.Invalid.Errorf("that is not a cursor of this listing")
	}
	return f.query(ctx, `tenant = $1 AND state <> 'deleting' AND (created, id) < ($2, $3) ORDER BY created DESC, id DESC LIMIT $4`, tenant, created, id, limit)
}

// save stores a changed copy of an entry's row, and keeps the old one if that fails.
// A change that has been made is recorded whether or not its caller still waits.
func (f *Fleet) save(e *entry, change func(*Info)) error {
	e.saving.Lock()
	defer e.saving.Unlock()
	i := e.info()
	change(&i)
	i.show()
	sealed, err := f.state.Seal(i.detail, i.purpose())
	if err == nil {
		err = f.update(i, `detail = $5`, sealed)
	}
	if err == nil {
		e.row.Store(&i)
	}
	return err
}

// update stores the state and the deadline, and sets more, whose parameters start at $5.
func (f *Fleet) update(i Info, more string, args ...any) error {
	n, err := f.state.Exec(context.Background(), `UPDATE paddock_sandboxes SET state = $1, expires = $2, `+more+` WHERE id = $3 AND owner = $4`,
		append([]any{string(i.State), i.expiresMS(), i.ID, f.c.Replica.ID}, args...)...)
	if err == nil && n == 0 {
		return api.Unavailable.Errorf("another replica has taken the sandbox")
	}
	return err
}
