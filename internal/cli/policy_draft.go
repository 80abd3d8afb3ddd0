package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

const (
	maxAuditLine  = 1 << 20
	maxDraftHosts = 2000
)

func policyDraftCommand() *cobra.Command {
	var allowedOnly bool
	cmd := &cobra.Command{
		Use:   "draft AUDIT_LOG",
		Short: "Print a policy that allows the hosts in an audit log",
		Long: `Print a policy that allows the hosts that a sandbox reached or asked for. The sandbox
chose those names: read the draft before you use it. What a deny list or the address
checks refused is left out. Under deny-all a program fails at its first name, so a
log of a trusted run under allow-all gives the fuller draft.`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&allowedOnly, "allowed-only", false, "leave out what was refused, too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log := os.Stdin
		if args[0] != "-" {
			var err error
			if log, err = os.Open(args[0]); err != nil {
				return err
			}
			defer log.Close()
		}
		d := &draft{allowedOnly: allowedOnly, entries: map[string]bool{}, asked: map[string]bool{}, notes: map[string]bool{}}
		if _, err := unlessCanceled(cmd.Context(), func() (any, error) { return nil, d.read(log) }); err != nil {
			warn("%s: %v", args[0], err)
			return exitFailed
		}
		for _, note := range slices.Sorted(maps.Keys(d.notes)) {
			warn("%s", note)
		}
		return printJSON(d.policy())
	}
	return cmd
}

// draft gathers a policy from audit records.
type draft struct {
	allowedOnly bool
	entries     map[string]bool // NAME, NAME:PORT or an address
	asked       map[string]bool // names; false once more than DNS is known of one
	notes       map[string]bool
}

func (d *draft) read(log io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(log, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxAuditLine)
	var bad error // forgiven on the last line, which may still be being written
	n := 0
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if n++; len(line) == 0 {
			continue
		} else if bad != nil {
			return bad
		}
		var r egress.Record
		switch err := json.Unmarshal(line, &r); {
		case err != nil || r.Version == 0 || r.Action == "":
			if bad = fmt.Errorf("line %d is not an audit record", n); n == 1 || json.Valid(line) {
				return bad
			}
		case r.Version != egress.RecordVersion:
			return fmt.Errorf("line %d has version %d, and only %d is known", n, r.Version, egress.RecordVersion)
		default:
			if d.add(r); max(len(d.entries), len(d.asked), len(d.notes)) > maxDraftHosts {
				return fmt.Errorf("it names more than the limit of %d hosts", maxDraftHosts)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d bytes", n+1, maxAuditLine)
	}
	if bad != nil {
		d.notes[fmt.Sprintf("the last record is cut short, and was skipped (%v)", bad)] = true
	}
	return lines.Err()
}

func (d *draft) add(r egress.Record) {
	host, isName := hostname.Clean(r.Host)
	if addr, err := netip.ParseAddr(r.Host); err == nil && addr.Zone() == "" && r.Protocol != egress.ProtocolDNS {
		host = addr.String()
	} else if !isName {
		return
	}
	wanted := !d.allowedOnly && (r.Reason == egress.ReasonNotAllowed || r.Reason == egress.ReasonProtocol)
	if strings.HasSuffix(r.Rule, "]") && !strings.HasSuffix(r.Rule, `"]`) || r.Reason == egress.ReasonNoRuleMatched {
		d.notes[host+" had rules, which a log does not hold: add them again"] = true
	}
	if _, known := d.asked[host]; isName && (r.Protocol != egress.ProtocolDNS || !known && (wanted || r.Allowed())) {
		d.asked[host] = r.Protocol == egress.ProtocolDNS
	}
	switch {
	case r.Action == egress.ActionDeny && !wanted:
		d.notes[fmt.Sprintf("left out what was refused of %s: %s", host, r.Reason.Text())] = true
	case !r.Allowed() && !wanted, r.Protocol == egress.ProtocolDNS:
	case isName && r.Protocol == egress.ProtocolTCP && r.Port != 0:
		d.entries[fmt.Sprintf("%s:%d", host, r.Port)] = true
	default:
		d.entries[host] = true
	}
}

func (d *draft) policy() map[string]any {
	for name, onlyAsked := range d.asked {
		if onlyAsked {
			d.entries[name] = true
		}
	}
	domains, subnets := []string{}, []string{}
	for _, entry := range slices.Sorted(maps.Keys(d.entries)) {
		if addr, err := netip.ParseAddr(entry); err == nil {
			subnets = append(subnets, netip.PrefixFrom(addr, addr.BitLen()).String())
		} else {
			domains = append(domains, entry)
		}
	}
	if len(subnets) == 0 {
		return map[string]any{"allow": domains}
	}
	return map[string]any{"allow": domains, "subnets": map[string]any{"allow": subnets}}
}
