package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commandLine is the flags of a command as they were given, for the commands that it suggests.
type commandLine []givenFlag

type givenFlag struct {
	name, value string
	isSwitch    bool
}

// parseLine takes arguments that cmd has accepted.
func parseLine(cmd *cobra.Command, args []string) (line commandLine) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	_ = flags.ParseAll(args, func(f *pflag.Flag, value string) error { // it sets nothing
		line = append(line, givenFlag{f.Name, value, f.NoOptDefVal != ""})
		return nil
	})
	return line
}

// takenBy and without return flags for a POSIX shell, each after a space.
func (l commandLine) takenBy(cmd *cobra.Command) string {
	return l.text(func(name string) bool { return cmd.Flag(name) != nil })
}

func (l commandLine) without(names ...string) string {
	return l.text(func(name string) bool { return !slices.Contains(names, name) })
}

func (l commandLine) text(wanted func(name string) bool) string {
	var text strings.Builder
	for _, f := range l {
		if !wanted(f.name) {
			continue
		}
		text.WriteString(" --" + f.name)
		switch at := strings.LastIndex(f.value, "@"); {
		case f.name == "proxy" && at >= 0:
			text.WriteString(" USER:PASSWORD" + shellWord(f.value[at:]))
		case !f.isSwitch:
			text.WriteString(" " + shellWord(f.value))
		case f.value != "true":
			text.WriteString("=" + f.value)
		}
	}
	return text.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
