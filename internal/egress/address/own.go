package address

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

var own struct {
	sync.Mutex
	ranges []netip.Prefix
	read   time.Time
}

// Own returns the addresses that this machine had at most a second ago, each as a range of one.
func Own() ([]netip.Prefix, error) {
	own.Lock()
	defer own.Unlock()
	if time.Since(own.read) < time.Second {
		return own.ranges, nil
	}
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing the host's own addresses: %w", err)
	}
	own.ranges, own.read = nil, time.Now()
	for _, a := range addrs {
		var ip net.IP
		switch a := a.(type) {
		case *net.IPNet:
			ip = a.IP
		case *net.IPAddr:
			ip = a.IP
		}
		if addr, ok := netip.AddrFromSlice(ip); ok {
			own.ranges = append(own.ranges, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		}
	}
	return own.ranges, nil
}
