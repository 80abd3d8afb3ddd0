// Package spin reads a pipe by polling it for a moment. Waking a sleeping core
// takes longer than a quick host call, so both ends of a conversation poll
// while there are cores to spare.
package spin
