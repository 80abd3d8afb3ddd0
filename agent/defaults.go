package agent

// defaults are the capabilities of a task that names none.
func defaults() []Capability { return []Capability{Shell(), Filesystem(), Interpreter()} }
