// Package cgroup limits, measures and freezes sandboxes with Linux control
// groups: version 2, version 1, or a mixture of the two.
//
// A process opens an [Owner], which is one folder in each hierarchy, and makes a
// [Group] in it for each sandbox. The sandbox's guest stays outside the limits and
// the freezer, and puts the workload inside:
//
//   - The host starts the guest in [Group.GuestDir], if there is one, and passes it
//     [Group.WorkDir] and [Group.Tasks].
//   - One locked thread of the guest writes "0" to each file of Tasks, and then forks
//     every process of the workload, into WorkDir if there is one (clone3).
//
// That thread must not be the main one, or version 1 charges the guest's memory to
// the workload and may kill the guest for it. Unless the host is root, the thread's
// real or saved uid must be the host's when it writes. The guest must not have a
// cgroup namespace of its own, from which WorkDir would be out of reach.
package cgroup
