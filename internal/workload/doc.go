// Package workload starts, confines and ends the processes of a sandbox, from
// inside its guest.
//
// Linux keeps a seccomp filter, a Landlock domain, capabilities, a v1 cgroup and
// the pid namespace of children for each thread. So one thread of the guest takes
// on the whole confinement once, and every command is a plain vfork of it.
package workload

// GuestID is the guest's real user id where a sandbox has a range of them. It is
// the 16-bit form of -1, which no distribution gives to a user.
const GuestID = 65535
