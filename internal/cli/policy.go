package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Check, explain and draft egress policies",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("expected check, explain or draft") },
	}
	cmd.AddCommand(policyCheckCommand(), policyExplainCommand(), policyDraftCommand())
	return cmd
}

// readPolicy reads a policy from a file, or from standard input for "-".
func readPolicy(ctx context.Context, path string) (egress.Policy, error) {
	data, err := readText(ctx, path, egress.MaxPolicyBytes)
	if err != nil {
		return egress.Policy{}, err
	}
	policy, err := egress.ParsePolicy(data)
	if err != nil {
		return egress.Policy{}, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

// printResult writes a command's result, and turns a failure to do so into its status.
func printResult(text string) error {
	if _, err := fmt.Fprintln(os.Stdout, approval.Inert(text)); err != nil {
		warn("%v", err)
		return exitFailed
	}
	return nil
}

func policyCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a policy, and warn of what may not be meant",
		Long:  "Check a JSON or YAML policy. The status is 0 if it is valid, with or without warnings, and 1 if not.",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {policy, secrets, warnings}, with literal header values redacted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		policy, err := readPolicy(cmd.Context(), args[0])
		if err != nil {
			warn("%v", err)
			return exitFailed
		}
		secrets, warnings := append([]string{}, policy.Secrets()...), append([]string{}, policy.Warnings()...)
		if asJSON {
			return printJSON(map[string]any{"policy": policy.Redacted(), "secrets": secrets, "warnings": warnings})
		}
		for _, w := range warnings {
			warn("warning: %s", w)
		}
		if len(secrets) > 0 {
			return printResult("The policy is valid. It needs --secret " + strings.Join(secrets, " --secret "))
		}
		return printResult("The policy is valid.")
	}
	return cmd
}

func printJSON(v any) error {
	var out strings.Builder
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	if err := e.Encode(v); err != nil {
		return err
	}
	return printResult(strings.TrimSpace(out.String()))
}

// step is one of the decisions that a client meets on its way.
type step struct {
	Protocol egress.Protocol `json:"protocol"`
	egress.Decision
}

func policyExplainCommand() *cobra.Command {
	var (
		method  string
		headers []string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "explain FILE URL",
		Short: "Show what a policy does with a request, and why",
		Long: `Show each decision that a request meets. Nothing is sent or looked up.
URL is http://, https://, postgres://HOST[:PORT], or tcp://HOST:PORT for any other protocol.
The status is 0 if the request would leave the gateway, and 1 if not.`,
		Args: cobra.ExactArgs(2),
	}
	cmd.Flags().StringVarP(&method, "method", "X", http.MethodGet, "the request's method")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header of the request, as `'NAME: VALUE'`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {action, reason, rule, ask, headers, steps}")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		policy, err := readPolicy(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		request, err := requestToExplain(method, args[1], headers)
		if err != nil {
			return err
		}
		steps := explain(policy, request)
		last := steps[len(steps)-1].Decision
		if asJSON {
			err = printJSON(struct {
				egress.Decision
				Steps []step `json:"steps"`
			}{last, steps})
		} else {
			err = printResult(describeSteps(steps))
		}
		if err == nil && !last.Allowed() {
			return exitFailed
		}
		return err
	}
	return cmd
}

func requestToExplain(method, target string, headers []string) (egress.Request, error) {
	h := http.Header{}
	for _, line := range headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return egress.Request{}, errors.New("--header takes 'NAME: VALUE'")
		} else if strings.EqualFold(name, "Host") {
			return egress.Request{}, errors.New("the Host header comes from the URL; a gateway refuses another")
		}
		h.Add(name, strings.TrimSpace(value))
	}
	if !httpguts.ValidHeaderFieldName(method) {
		return egress.Request{}, fmt.Errorf("%q is not a method", method)
	}
	if !strings.Contains(target, "://") {
		target = "https://" + target
	}
	u, err := url.Parse(target)
	if err != nil {
		return egress.Request{}, err
	}
	other := map[string]egress.Protocol{"tcp": egress.ProtocolTCP, "postgres": egress.ProtocolPostgres, "postgresql": egress.ProtocolPostgres}[u.Scheme]
	if other == "" {
		return egress.RequestFor(method, u, h)
	}
	r, err := egress.RequestFor("", &url.URL{Scheme: "https", Host: u.Host}, nil)
	if r.Protocol = other; u.Port() == "" {
		if r.Port = 5432; other == egress.ProtocolTCP {
			err = errors.New("a tcp:// URL needs a port")
		}
	}
	return r, err
}

// explain returns the decisions on r, up to the one that settles it.
func explain(policy egress.Policy, r egress.Request) (steps []step) {
	decide := func(protocol egress.Protocol) egress.Decision {
		asked := r
		asked.Protocol = protocol
		steps = append(steps, step{protocol, policy.Decide(asked)})
		return steps[len(steps)-1].Decision
	}
	if _, isName := hostname.Clean(r.Host); isName && !decide(egress.ProtocolDNS).Allowed() {
		return steps
	}
	if r.Protocol != egress.ProtocolHTTPS || decide(egress.ProtocolTLS).Action == egress.ActionTerminate {
		decide(r.Protocol)
	}
	return steps
}

func describeSteps(steps []step) string {
	var lines []string
	for _, s := range steps {
		action := string(s.Action)
		if s.Ask {
			action = "ask, then " + action
		}
		lines = append(lines, fmt.Sprintf("%-8s %s: %s (%s)", s.Protocol, action, s.Reason.Text(), s.Reason))
		if s.Rule != "" {
			lines = append(lines, "         by "+s.Rule)
		}
		for _, name := range s.Headers {
			lines = append(lines, "         sets "+name)
		}
	}
	return strings.Join(lines, "\n")
}
