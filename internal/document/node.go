package document

import (
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/spell"
)

// Kind is the type of a value.
type Kind int

// The kinds are JSON's.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

func (k Kind) String() string {
	return [...]string{"nothing", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// Node is a value with its place. Its methods return an [*Error] if the value
// has another type than the one asked for. That error never quotes the value,
// which may be a secret.
//
// A nil Node stands for a key that is absent: those methods then return zero
// values and no error. An explicit null is not absence.
type Node struct {
	Kind         Kind
	Key          string // if the node is a member of an object
	Line, Column int

	text               string // a scalar, as written if it is not a string
	children           []*Node
	parent             *Node
	index              int
	keyLine, keyColumn int
}

func (n *Node) want(kind Kind) error {
	if n.Kind == kind {
		return nil
	}
	hint := ""
	if kind == String && (n.Kind == Bool || n.Kind == Number) {
		hint = " (put it in quotes)"
	}
	return n.Errorf("expected %v, found %v%s", kind, n.Kind, hint)
}

// Text returns a string.
func (n *Node) Text() (string, error) {
	if n == nil {
		return "", nil
	}
	if err := n.want(String); err != nil {
		return "", err
	}
	return n.text, nil
}

// Scalar returns a string, or a number or boolean exactly as it was written.
func (n *Node) Scalar() (string, error) {
	if n != nil && (n.Kind == Number || n.Kind == Bool) {
		return n.text, nil
	}
	return n.Text()
}

// Bool returns a boolean.
func (n *Node) Bool() (bool, error) {
	if n == nil {
		return false, nil
	}
	if err := n.want(Bool); err != nil {
		return false, err
	}
	return strings.EqualFold(n.text, "true"), nil
}

// Int returns a whole number from low to high. In YAML, 0755 and 0o755 are octal.
func (n *Node) Int(low, high int64) (int64, error) {
	if n == nil {
		return 0, nil
	}
	if err := n.want(Number); err != nil {
		return 0, err
	}
	i, err := strconv.ParseInt(strings.TrimSuffix(n.text, ".0"), 0, 64)
	if err != nil || i < low || i > high {
		return 0, n.Errorf("expected a whole number from %d to %d", low, high)
	}
	return i, nil
}

// Items returns the elements of a list.
func (n *Node) Items() ([]*Node, error) { return n.childrenOf(List) }

// Members returns the values of an object, each with its Key, in the file's order.
func (n *Node) Members() ([]*Node, error) { return n.childrenOf(Object) }

func (n *Node) childrenOf(kind Kind) ([]*Node, error) {
	if n == nil {
		return nil, nil
	}
	if err := n.want(kind); err != nil {
		return nil, err
	}
	return n.children, nil
}

// Strings returns a list of strings.
func (n *Node) Strings() ([]string, error) { return Each(n, (*Node).Text) }

// Each reads every element of a list with read.
func Each[T any](list *Node, read func(*Node) (T, error)) ([]T, error) {
	items, err := list.Items()
	if err != nil {
		return nil, err
	}
	var values []T
	for _, item := range items {
		v, err := read(item)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

// Fields returns the members of an object by key. A key that is not one of known is an error.
func (n *Node) Fields(known ...string) (map[string]*Node, error) {
	members, err := n.Members()
	if err != nil {
		return nil, err
	}
	fields := make(map[string]*Node, len(members))
	for _, m := range members {
		if !slices.Contains(known, m.Key) {
			return nil, m.KeyErrorf("unknown key%s", Suggest(m.Key, known))
		}
		fields[m.Key] = m
	}
	return fields, nil
}

// OneOf returns a string that must be one of choices.
func (n *Node) OneOf(choices ...string) (string, error) {
	s, err := n.Text()
	if err == nil && n != nil && !slices.Contains(choices, s) {
		return "", n.Errorf("unknown value%s", Suggest(s, choices))
	}
	return s, err
}

// Suggest ends a message about a name that is not one of known.
func Suggest(name string, known []string) string {
	if near := spell.Nearest(name, known); near != "" {
		return "; did you mean " + strconv.Quote(near) + "?"
	}
	if len(known) == 0 {
		return "; none is expected here"
	}
	return "; expected one of " + strings.Join(known, ", ")
}

// add appends a child to n.
func (n *Node) add(child *Node) *Node {
	child.parent, child.index = n, len(n.children)
	n.children = append(n.children, child)
	return child
}

// keySet finds the repeated keys of one object.
type keySet map[string]*Node

func (s keySet) add(member *Node) error {
	if first := s[member.Key]; first != nil {
		return member.KeyErrorf("this key is already on line %d", first.keyLine)
	}
	s[member.Key] = member
	return nil
}

func (n *Node) tooDeep() error {
	return &Error{Line: n.Line, Column: n.Column, Message: "nested deeper than the limit of " + strconv.Itoa(maxDepth)}
}
