package secrets

import (
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// cleanDomains returns the one spelling of each pattern. An error does not quote what is
// no pattern, as that may be the value in the wrong field.
func cleanDomains(texts []string) (domains []string, err error) {
	for i, text := range texts {
		pattern, err := hostname.Parse(text)
		if err != nil {
			return nil, api.Invalid.Errorf("domains[%d]: %v", i, err)
		} else if coversStrangers(pattern) {
			return nil, api.Invalid.Errorf("domains[%d]: %v covers names that anyone can get; name the hosts, or a domain with one owner", i, pattern)
		}
		if !slices.Contains(domains, pattern.String()) {
			domains = append(domains, pattern.String())
		}
	}
	return domains, nil
}

// coversStrangers reports whether a star stands where the public suffix list says that
// names of different owners begin.
func coversStrangers(p hostname.Pattern) bool {
	if !strings.Contains(p.String(), "*") {
		return false
	}
	name := "any-label." + p.Suffix()
	owned, err := publicsuffix.EffectiveTLDPlusOne(name)
	return err != nil || owned == name
}
