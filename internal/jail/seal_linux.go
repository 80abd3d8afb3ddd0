package jail

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"

	"github.com/paddock-sandbox/paddock/internal/workload"
)

// seal gives a container the network of a local sandbox, whatever devices it has. Each
// of three things would keep its packets in: they have no route but to loopback, other
// devices are down, and a filter drops what would pass one.
func seal() error {
	if workload.OnGVisor() {
		if err := sealGVisor(); err != nil {
			return fmt.Errorf("seal the container's network in gVisor: %w", err)
		}
		return nil
	}
	if err := inOrder(dropOutside, lowerDevices, routeAllToLoopback, redirect); err != nil {
		return fmt.Errorf("seal the container's network, which needs CAP_NET_ADMIN and the kernel's nf_tables and nft_redir: %w", err)
	}
	return nil
}

// raisedDevices lists those that are up, other than loopback.
func raisedDevices() (raised []net.Interface, err error) {
	all, err := net.Interfaces()
	for _, device := range all {
		if device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0 {
			raised = append(raised, device)
		}
	}
	return raised, err
}

// lowerDevices also stops what no IP filter sees, such as ARP.
func lowerDevices() error {
	raised, err := raisedDevices()
	for _, device := range raised {
		if err := netlink.LinkSetDown(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: device.Index}}); err != nil {
			return fmt.Errorf("take %s down: %w", device.Name, err)
		}
	}
	return err
}

// dropOutside drops IPv4 and IPv6 packets of any protocol, unless they are loopback's.
func dropOutside() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := replaceTable(conn, &nftables.Table{Family: nftables.TableFamilyINet, Name: "paddock-seal"})
	drop := nftables.ChainPolicyDrop
	for _, way := range []struct {
		name   string
		hook   *nftables.ChainHook
		device expr.MetaKey
	}{{"in", nftables.ChainHookPrerouting, expr.MetaKeyIIF}, {"out", nftables.ChainHookPostrouting, expr.MetaKeyOIF}} {
		chain := conn.AddChain(&nftables.Chain{
			Name: way.name, Table: table, Type: nftables.ChainTypeFilter, Hooknum: way.hook, Priority: nftables.ChainPriorityRaw, Policy: &drop,
		})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
			&expr.Meta{Key: way.device, Register: 1},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
			&expr.Verdict{Kind: expr.VerdictAccept},
		}})
	}
	return conn.Flush()
}

// replaceTable adds a table, without the rules that an earlier run left in it.
func replaceTable(conn *nftables.Conn, table *nftables.Table) *nftables.Table {
	conn.FlushTable(conn.AddTable(table))
	return table
}
