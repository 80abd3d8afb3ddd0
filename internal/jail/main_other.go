//go:build !linux

package jail

// RunIfAsked does nothing: only Linux has the local back end.
func RunIfAsked() {}
