package native

// HostError is a failure that may name the host's files or servers. It reads as its cause.
type HostError struct {
	// Public is all that a model is told of it.
	Public string
	Err    error
}

func (e *HostError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *HostError) Unwrap() error { return e.Err }
