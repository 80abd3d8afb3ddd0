package sandbox

import "fmt"

// namedRuntime is what stands between a sandbox and its machine's kernel, as one kind of back end calls it.
type namedRuntime struct {
	Backend string `json:"backend"`
	Name    string `json:"name"`
}

// chooseRuntime keeps a named sandbox on the runtime that it last had, unless the back end
// names another: its files may be hostile to a kernel that they have never met.
func (s *Sandbox) chooseRuntime() error {
	switch was := s.record.Runtime; {
	case s.name == "":
	case s.traits.Runtime != "":
		s.record.Runtime = namedRuntime{s.traits.Kind, s.traits.Runtime}
	case was.Backend == s.traits.Kind:
		s.snaps.config.runtime = was.Name
	case was != namedRuntime{}:
		return fmt.Errorf("sandbox %s has run with the runtime %q of the %s back end, and would have none here: name a runtime, or fork it",
			s.name, was.Name, was.Backend)
	}
	return nil
}
