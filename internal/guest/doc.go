// Package guest serves the host's requests from inside a sandbox: commands, files
// and ports. It shares the sandbox's root, so every path resolves there.
package guest
