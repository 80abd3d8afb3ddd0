package address

import (
	"net/netip"
	"strings"
	"testing"
)

func TestClass(t *testing.T) {
	for want, addrs := range map[string]string{
		"": `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.17 169.253.255.255 169.255.0.0
			172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255
			::ffff:8.8.8.8 64:ff9b::808:808 2001:200:: 2003:: 2600::1`,
		"loopback":    "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
		"private":     "10.0.0.0 100.100.100.200 168.63.129.16 172.16.0.0 172.31.255.255 192.168.255.255 fc00:: fd00:ec2::254 2600::5efe:a00:1 2600::200:5efe:a00:1",
		"link-local":  "169.254.169.254 ::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe fe80::1%eth0 febf::",
		"unspecified": "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
		"tunnelled":   "2002:7f00:1:: 2002:808:808:: 2001:0:808:808::80ff:fffe",
		"multicast":   "224.0.0.1 ff02::1",
		"reserved":    "192.0.0.192 198.18.0.1 255.255.255.255 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b:1::808:808 100:: fec0::1 2001:db8::",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := Class(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s is %q, want %q", addr, got, want)
			}
		}
	}
}

func TestSpellings(t *testing.T) {
	denied := []netip.Prefix{netip.MustParsePrefix("8.8.4.4/32")}
	for addr := range strings.FieldsSeq("::ffff:8.8.4.4 64:ff9b::808:404 2002:808:404:: 2001:0:808:404:: 2001::f7f7:fbfb 2600::5efe:808:404") {
		if _, found := Find(denied, Spellings(netip.MustParseAddr(addr))...); !found {
			t.Errorf("%s is not seen as 8.8.4.4", addr)
		}
	}
}

func TestOwnHoldsAddressesNotTheirNetworks(t *testing.T) {
	own, err := Own()
	_, mine := Find(own, netip.MustParseAddr("127.0.0.1"))
	_, neighbour := Find(own, netip.MustParseAddr("127.9.9.9"))
	if err != nil || !mine || neighbour {
		t.Errorf("got %v, %v", own, err)
	}
}
