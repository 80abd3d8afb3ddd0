package jail

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// sealGVisor is seal for gVisor's network stack, which a pod's containers share. That has
// no nftables, and cannot take a device down. So all but loopback are deleted, with their
// addresses and routes, and no system call can bring one back.
func sealGVisor() error {
	// This comes first since it is what a runsc with its default flags refuses.
	if err := redirectByIPTables(); err != nil {
		return fmt.Errorf(`redirect its traffic, which needs CAP_NET_RAW and runsc's option net-raw = "true": %w`, err)
	}
	raised, err := raisedDevices()
	if err != nil {
		return err
	}
	for _, device := range raised {
		if err := netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: device.Index}}); err != nil {
			return fmt.Errorf("delete %s: %w", device.Name, err)
		}
	}
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	if err := netlink.AddrReplace(lo, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(Address).To4(), Mask: net.CIDRMask(32, 32)}}); err != nil {
		return fmt.Errorf("give loopback an address: %w", err)
	}
	if err := netlink.RouteReplace(&netlink.Route{LinkIndex: loopbackIndex, Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}}); err != nil {
		return fmt.Errorf("route all to loopback: %w", err)
	}
	return nil
}

// The structures of linux/netfilter_ipv4/ip_tables.h, in which only what is used has a name.
type (
	iptReplace struct {
		Name                      [32]byte
		ValidHooks, Entries, Size uint32
		HookEntry, Underflow      [5]uint32
		_                         [12]byte
	}
	iptEntry struct {
		_, Destination           [4]byte
		_, Mask                  [4]byte
		_                        [64]byte
		Protocol                 uint16
		_                        [6]byte
		TargetOffset, NextOffset uint16
		_                        [20]byte
	}
	// xtHeader begins a match or a target.
	xtHeader struct {
		Size uint16
		Name [30]byte
	}
)

const iptSetReplace = 64

// pack lays out values of a fixed size, for which encoding cannot fail.
func pack(values ...any) (b []byte) {
	for _, v := range values {
		b, _ = binary.Append(b, binary.NativeEndian, v)
	}
	return b
}

func extension(name string, values ...any) []byte {
	body := pack(values...)
	body = append(body, make([]byte, -len(body)&7)...)
	head := xtHeader{Size: uint16(binary.Size(xtHeader{}) + len(body))}
	copy(head.Name[:], name)
	return pack(head, body)
}

func (e iptEntry) rule(match, target []byte) []byte {
	e.TargetOffset = uint16(binary.Size(e) + len(match))
	e.NextOffset = e.TargetOffset + uint16(len(target))
	return pack(e, match, target)
}

// redirectByIPTables has the rules of redirect.
func redirectByIPTables() error {
	stay := extension("", int32(-2)) // NF_ACCEPT, as a standard target has it
	to := func(port uint16) []byte {
		number := binary.BigEndian.AppendUint16(nil, port)
		return extension("REDIRECT", uint32(1), uint32(unix.NF_NAT_RANGE_PROTO_SPECIFIED), [8]byte{}, number, number)
	}
	output := [][]byte{
		iptEntry{Destination: [4]byte{127}, Mask: [4]byte{255}}.rule(nil, stay),
		iptEntry{Destination: netip.MustParseAddr(Address).As4(), Mask: [4]byte{255, 255, 255, 255}}.rule(nil, stay),
		iptEntry{Protocol: unix.IPPROTO_TCP}.rule(nil, to(tcpPort)),
		iptEntry{Protocol: unix.IPPROTO_UDP}.rule(extension("udp", []uint16{0, 65535, 53, 53, 0}), to(udpPort)),
	}
	var rules []byte
	var table iptReplace
	copy(table.Name[:], "nat")
	for _, hook := range []int{unix.NF_INET_PRE_ROUTING, unix.NF_INET_LOCAL_IN, unix.NF_INET_LOCAL_OUT, unix.NF_INET_POST_ROUTING} {
		table.ValidHooks |= 1 << hook
		if table.HookEntry[hook] = uint32(len(rules)); hook == unix.NF_INET_LOCAL_OUT {
			rules, table.Entries = append(rules, slices.Concat(output...)...), table.Entries+uint32(len(output))
		}
		table.Underflow[hook] = uint32(len(rules))
		rules, table.Entries = append(rules, iptEntry{}.rule(nil, stay)...), table.Entries+1
	}
	table.Size = uint32(len(rules))

	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return os.NewSyscallError("open a raw socket", err)
	}
	defer func() { _ = unix.Close(fd) }()
	return os.NewSyscallError("set iptables' rules", unix.SetsockoptString(fd, unix.SOL_IP, iptSetReplace, string(pack(table, rules))))
}
