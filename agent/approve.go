package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/script"
)

// namesOf returns what a rule may call a tool of the kit.
func namesOf(tool string) []string { return []string{tool, group + tool} }

func fits(rule string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return approval.Match(rule, name) })
}

// names returns all that a rule may call any tool.
func (k *Kit) names() (names []string) {
	for _, t := range k.tools {
		names = append(names, namesOf(t.Name)...)
	}
	for _, t := range k.codeMode().Tools {
		names = append(names, programNames(t)...)
	}
	return names
}

func (k *Kit) codeMode() CodeModeConfig {
	if k.programs == nil {
		return CodeModeConfig{}
	}
	return k.programs.config
}

// checkOldRules refuses a rule whose tool may be on offer under another name, and unguarded.
// Under the identity that the rule was given with, the tool has only gone.
func (r *run) checkOldRules(added []string) error {
	code, all := r.kit.codeMode(), slices.Concat(r.rules, added)
	if !slices.ContainsFunc(code.Tools, func(t codemode.Tool) bool {
		names := programNames(t)
		return !slices.ContainsFunc(all, func(rule string) bool { return fits(rule, names) })
	}) {
		return nil
	}
	names := r.kit.names()
	for _, rule := range r.rules {
		if (code.Identity == "" || code.Identity != r.fitted[rule]) && !fits(rule, names) {
			return fmt.Errorf("its rule %.80q no longer fits a tool: give the tools their earlier names, or have a rule for every one", rule)
		}
	}
	return nil
}

// newRules returns the rules that the journal lacks. A misspelt one would guard nothing.
func (r *run) newRules() (rules []string, err error) {
	names := r.kit.names()
	for _, rule := range r.task.Ask {
		switch {
		case slices.Contains(r.rules, rule) || slices.Contains(rules, rule):
		case len(rule) > maxRuleSize || len(r.rules)+len(rules) >= maxRules || !utf8.ValidString(rule):
			return nil, fmt.Errorf("it may have %d rules, of %d bytes of UTF-8 each", maxRules, maxRuleSize)
		case !fits(rule, names):
			return nil, fmt.Errorf("the rule %.80q fits no tool", rule)
		default:
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// ruleFor returns the first rule that makes a tool wait.
func (r *run) ruleFor(tool string) (string, bool) {
	if i := slices.IndexFunc(r.rules, func(rule string) bool { return fits(rule, namesOf(tool)) }); i >= 0 {
		return r.rules[i], true
	}
	return "", false
}

// identity says what the next call would reach.
func (r *run) identity() string {
	if r.pending[0].Name != executeTool {
		return ""
	}
	return r.kit.codeMode().Identity
}

func (r *run) checkAnswers() error {
	for _, id := range slices.Sorted(maps.Keys(r.task.Answers)) {
		if !r.asked[id] {
			return fmt.Errorf("it has no interruption %.80q", id)
		}
	}
	if len(r.answers()) > 0 && r.parked.Identity != r.identity() {
		return fmt.Errorf("the call that waits was made with the tools of %.500q, and these are of %.500q", r.parked.Identity, r.identity())
	}
	for id, answer := range r.answers() {
		given, err := valueOf(answer)
		if err != nil {
			return fmt.Errorf("the answer to %s: %w", id, err)
		}
		q := r.parked.Questions[slices.IndexFunc(r.parked.Questions, func(q question) bool { return q.ID == id })]
		if _, _, valid := approval.Verdict(given); !valid && approval.IsRequest(q.Payload) {
			return fmt.Errorf(`the answer to %s must be true, false, or {"approved": bool, "reason": text}`, id)
		}
	}
	return nil
}

// answers returns those that are for the call that waits.
func (r *run) answers() map[string]any {
	answers := map[string]any{}
	if r.waits() {
		for _, q := range r.parked.Questions {
			if answer, ok := r.task.Answers[q.ID]; ok {
				answers[q.ID] = answer
			}
		}
	}
	return answers
}

// denied reports whether the call that waits has answers, and each refuses an approval.
// That must get the task going, even if the call itself cannot go on.
func (r *run) denied() bool {
	answers := r.answers()
	return len(answers) > 0 && !slices.ContainsFunc(r.parked.Questions, func(q question) bool {
		answer, answered := answers[q.ID]
		given, _ := valueOf(answer) // checkAnswers has tried it
		approved, _, _ := approval.Verdict(given)
		return answered && (approved || !approval.IsRequest(q.Payload))
	})
}

// verdict says what becomes of a model's own call. It runs if both results are nil.
func (r *run) verdict(tool string, args script.Value) (wait *park, denial *Output) {
	if r.parked != nil {
		given, _ := valueOf(r.answers()[r.parked.Questions[0].ID]) // checkAnswers has tried it
		if approved, reason, _ := approval.Verdict(given); !approved {
			return nil, new(failure("%s", strings.TrimSuffix("The call to "+tool+" was denied: "+reason, ": ")))
		}
		return nil, nil
	}
	rule, asks := r.ruleFor(tool)
	if !asks {
		return nil, nil
	}
	var err error
	in := script.Interruption{ID: strings.ToLower(rand.Text()[:16]), Function: tool}
	if in.Arguments, err = valueOf([]script.Value{args}); err == nil {
		in.Payload, err = valueOf(approval.Ask(rule))
	}
	wait = &park{}
	if err == nil {
		wait.Questions, err = questionsOf(in)
	}
	if err != nil {
		return nil, new(failure("The call to %s was not made: %v.", tool, err))
	}
	return wait, nil
}

// maxAsked bounds the calls that wait at one time, as they are stored.
const maxAsked = 32 << 20

// questionsOf gives values the form in which a tool gets them, which storing leaves as it
// is. Its error is for the model.
func questionsOf(open ...script.Interruption) (questions []question, _ error) {
	size := 0
	for _, in := range open {
		q := question{ID: in.ID, Function: in.Function}
		err := errors.Join(q.Arguments.UnmarshalJSON(approval.Sent(in.Arguments)), q.Payload.UnmarshalJSON(approval.Sent(in.Payload)))
		stored, unstored := json.Marshal(q)
		if size += len(stored); size > maxAsked || err != nil || unstored != nil {
			return nil, fmt.Errorf("the arguments are too large to be shown for approval, where the limit is %d bytes of JSON", maxAsked)
		}
		questions = append(questions, q)
	}
	return questions, nil
}
