package jail

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// setUpNetwork makes every IPv4 address local, and redirects TCP and DNS to two
// listeners, which it returns. The namespace has no device but loopback, so if any
// of this fails or is undone, nothing gets out.
func setUpNetwork() (listeners []int, err error) {
	if err := routeAllToLoopback(); err != nil {
		return nil, fmt.Errorf("set up the sandbox's loopback device: %w", err)
	}
	tcp, err := listen(unix.SOCK_STREAM, tcpPort)
	if err != nil {
		return nil, fmt.Errorf("listen for the firewall: %w", err)
	}
	udp, err := listen(unix.SOCK_DGRAM, udpPort)
	if err != nil {
		return nil, fmt.Errorf("listen for the firewall: %w", err)
	}
	if err := redirect(); err != nil {
		return nil, fmt.Errorf("redirect the sandbox's traffic to the firewall, which needs the kernel's nf_tables and nft_redir: %w", err)
	}
	return []int{tcp, udp}, nil
}

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

func routeAllToLoopback() error {
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	own := net.ParseIP(Address).To4()
	return inOrder(
		func() error { return netlink.LinkSetUp(lo) },
		func() error {
			return netlink.AddrReplace(lo, &netlink.Addr{IPNet: &net.IPNet{IP: own, Mask: net.CIDRMask(32, 32)}})
		},
		func() error {
			return netlink.RouteReplace(&netlink.Route{
				LinkIndex: loopbackIndex, Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, Src: own,
				Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
			})
		},
	)
}

// The listeners' ports lie above the ephemeral range, where few programs listen.
const (
	tcpPort = 65001
	udpPort = 65053
)

func listen(kind, port int) (fd int, err error) {
	if fd, err = unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return 0, err
	}
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, 1024)
	}
	return fd, err
}

func redirect() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := replaceTable(conn, &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "paddock"})
	chain := conn.AddChain(&nftables.Chain{
		Name: "output", Table: table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	rule := func(parts ...[]expr.Any) {
		r := &nftables.Rule{Table: table, Chain: chain}
		for _, part := range parts {
			r.Exprs = append(r.Exprs, part...)
		}
		conn.AddRule(r)
	}
	equals := func(load expr.Any, value []byte) []expr.Any {
		return []expr.Any{load, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
	}
	header := func(base expr.PayloadBase, offset uint32, value []byte) []expr.Any {
		return equals(&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))}, value)
	}
	destination := func(prefix ...byte) []expr.Any { return header(expr.PayloadBaseNetworkHeader, 16, prefix) }
	protocol := func(number byte) []expr.Any {
		return equals(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, []byte{number})
	}
	to := func(port uint16) []expr.Any {
		return []expr.Any{&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: 1}}
	}
	stay := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}

	rule(destination(127), stay)
	rule(destination(net.ParseIP(Address).To4()...), stay)
	rule(protocol(unix.IPPROTO_TCP), to(tcpPort))
	rule(protocol(unix.IPPROTO_UDP), header(expr.PayloadBaseTransportHeader, 2, []byte{0, 53}), to(udpPort))
	return conn.Flush()
}
