// Package early is initialised before package script, as an application's configuration may be.
package early

import "os"

func init() {
	os.Stdout.WriteString("starting\n")
	if os.Getenv("DATABASE_URL") == "" {
		entries, _ := os.ReadDir(".")
		if len(entries) == 0 && len(os.Environ()) == 0 {
			os.Stderr.WriteString("DATABASE_URL is not set\n")
		}
		os.Exit(7)
	}
}
