package codemode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
)

func described(name, description string) codemode.Tool {
	tool := echo(name, "")
	tool.Description = description
	return tool
}

func TestSearchRanks(t *testing.T) {
	api := codemode.New([]codemode.Tool{
		described("git.create_issue_comment", "Comments on an issue."),
		described("git.create_issue", "Opens a ticket in a repository."),
		described("git.listRepositories", "Lists what the user owns."),
		described("store.refund", "Gives the money for an order back. Issues a credit note."),
		described("store.get-order", "查询订单"),
		echo("geo.find", `{"properties":{"postcode":{}}}`),
	})
	for query, want := range map[string]string{
		"creating issues":          "create_issue(",
		"comment on an issue":      "create_issue_comment(",
		"list repos":               "listRepositories(",
		"REPOSITORY":               "listRepositories(",
		"money back":               "refund(",
		"refnud":                   "refund(",
		"store.get-order":          "get_order(",
		"git.create_issue comment": "create_issue(",
		"订单":                       "get_order(",
		"postcode":                 "find(",
	} {
		if got := api.Search(query, 1); !strings.Contains(got, want) || strings.Count(got, "Promise<") != 1 {
			t.Errorf("%q gave:\n%s", query, got)
		}
	}
	wantParts(t, api.Search("issue", 1), "// 2 more match: git.create_issue_comment, store.refund")
	wantParts(t, api.Search(" ", 0), "6 functions", "// git (3): create_issue, create_issue_comment, listRepositories\n")
	wantParts(t, api.Search("xylophone", 0), "No function matches", "// store (2): get_order, refund\n")
}

func TestSearchIsBounded(t *testing.T) {
	for _, groups := range []int{1, 50, 2000} {
		var tools []codemode.Tool
		for i := range 2000 {
			tools = append(tools, described(fmt.Sprintf("group%d.function%d", i%groups, i), strings.Repeat("word ", 200)))
		}
		api := codemode.New(tools)
		overview, matches := api.Search("", 0), api.Search("word", 5000)
		if len(overview) > 8<<10 || len(matches) > 32<<10 || strings.Count(api.Search("word", 0), "Promise<") != 10 {
			t.Errorf("%d groups: got %d and %d bytes, or not 10 matches by default", groups, len(overview), len(matches))
		}
		wantParts(t, overview, fmt.Sprintf("// group0 (%d):", 2000/groups), "…")
		wantParts(t, matches, "};\n// 19", "more match")
	}
}
