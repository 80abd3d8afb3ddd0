package sandbox

import "github.com/paddock-sandbox/paddock/egress"

// openGateway makes the sandbox's firewall. The record of a named sandbox has been read.
func (s *Sandbox) openGateway(c egress.Config) (err error) {
	c.SandboxID, c.SandboxName = s.id, s.name
	s.gateway, err = egress.NewGateway(c)
	return err
}
