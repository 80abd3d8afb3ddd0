// Package egresstest checks a back end's sandboxes behind the firewall, with real clients.
package egresstest
