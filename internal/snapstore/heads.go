package snapstore

import (
	"context"
	"encoding/base32"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A step is an empty object, heads/NAME/NUMBER-TIME-ID[-origin], with the name in
// base 32. One listing gives a whole history, and no write replaces another, so the
// store needs no conditional writes: two writers at once both get their step, with
// the same number, and the later time comes last.
const (
	headPrefix = "heads/"
	originMark = "origin"
	// MaxName is the most bytes in a name.
	MaxName = 128
)

var nameEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)

// Step is one entry in the history of a name.
type Step struct {
	Name, ID string
	Time     time.Time
	// Origin marks what a sandbox was created with. Prune keeps the last such step.
	Origin bool

	Number uint64 // one more than that of the step before it
}

const tempPrefix = "temp:"

// TempName makes a name that [Store.Prune] forgets after a time, in case its owner dies.
func TempName(unique string, until time.Time) string {
	return fmt.Sprintf("%s%d:%s", tempPrefix, until.Unix(), unique)
}

func expired(name string) bool {
	var until int64
	_, err := fmt.Sscanf(name, tempPrefix+"%d:", &until)
	return err == nil && until < time.Now().Unix()
}

func checkName(name string) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("the name %.40q must have 1 to %d bytes", name, MaxName)
	}
	return nil
}

func headKey(name string) string { return headPrefix + nameEncoding.EncodeToString([]byte(name)) + "/" }

func (s *Step) key() string {
	key := fmt.Sprintf("%s%012x-%016x-%s", headKey(s.Name), s.Number, uint64(s.Time.UnixNano()), s.ID)
	if s.Origin {
		key += "-" + originMark
	}
	return key
}

func parseStep(key string) (Step, bool) {
	encoded, rest, _ := strings.Cut(strings.TrimPrefix(key, headPrefix), "/")
	fields := strings.Split(rest, "-")
	if len(fields) < 3 {
		return Step{}, false
	}
	// Whatever does not parse makes the step's key differ from this one.
	name, _ := nameEncoding.DecodeString(encoded)
	number, _ := strconv.ParseUint(fields[0], 16, 48)
	nanos, _ := strconv.ParseUint(fields[1], 16, 64)
	s := Step{Name: string(name), ID: fields[2], Time: time.Unix(0, int64(nanos)), Origin: len(fields) > 3, Number: number}
	return s, validID(s.ID) && s.key() == key
}

// steps lists steps by name, and within a name oldest first.
func (s *Store) steps(ctx context.Context, prefix string) (steps []Step, err error) {
	keys, err := s.blobs.Keys(ctx, prefix)
	for _, key := range keys {
		if step, ok := parseStep(key); ok {
			steps = append(steps, step)
		}
	}
	return steps, err
}

// History returns the steps of a name, oldest first. An unknown name has none.
func (s *Store) History(ctx context.Context, name string) ([]Step, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return s.steps(ctx, headKey(name))
}

// Latest returns the id in the last step of a name, or nothing.
func (s *Store) Latest(ctx context.Context, name string) (string, error) {
	steps, err := s.History(ctx, name)
	if len(steps) == 0 {
		return "", err
	}
	return steps[len(steps)-1].ID, err
}

// Heads returns the last step of every name.
func (s *Store) Heads(ctx context.Context) (heads []Step, err error) {
	steps, err := s.steps(ctx, headPrefix)
	for i, step := range steps {
		if isLast(steps, i) {
			heads = append(heads, step)
		}
	}
	return heads, err
}

func isLast(steps []Step, i int) bool { return i+1 == len(steps) || steps[i+1].Name != steps[i].Name }

// addStep gives a name a snapshot that was just stored, so no snapshot has two steps,
// and none gets one while it is being deleted.
func (s *Store) addStep(ctx context.Context, name, id string, origin bool) error {
	steps, err := s.History(ctx, name)
	if err != nil {
		return err
	}
	step := Step{Name: name, ID: id, Time: time.Now(), Origin: origin}
	if n := len(steps); n > 0 {
		step.Number = steps[n-1].Number + 1
	}
	return s.blobs.Put(ctx, step.key())
}
