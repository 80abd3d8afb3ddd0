package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/value"
)

func TestResults(t *testing.T) {
	const exact = `{"z":9007199254740993,"a":[-123456789012345678901234567890,1.5],"m":{"y":null,"b":"é"}}`
	eachTransport(t, func(t *testing.T, c *Client) {
		wantResult(t, c, "echo", exact, exact)
		wantResult(t, c, "echo", "", "{}")
		wantResult(t, c, "get-sum", `{"a":1,"b":2}`, `{"sum":3}`)
		text := func(s string) string { return fmt.Sprintf(`{"type":"text","text":%q}`, s) }
		image := text("a") + `,{"type":"image","mimeType":"image/png","data":"AgM="}`
		for blocks, want := range map[string]string{
			"":                          `{"$type":"undefined"}`,
			text(" " + exact):           exact,
			text("[1]"):                 `[1]`,
			text("[warn] x"):            `"[warn] x"`,
			text("42"):                  `"42"`,
			text(""):                    `""`,
			text("a") + "," + text("b"): `"a\nb"`,
			image:                       "[" + image + "]",
		} {
			wantResult(t, c, "blocks", `{"content":[`+blocks+`]}`, want)
		}
	})
}

func TestErrorsOfCalls(t *testing.T) {
	eachTransport(t, func(t *testing.T, c *Client) {
		_, err := call(t, c, "fail", "")
		wantError(t, err, "ToolError: out of stock")
		_, err = call(t, c, "reject", "")
		if rpc, ok := errors.AsType[*jsonrpc.Error](err); !ok || rpc.Code != jsonrpc.CodeInvalidParams || err.Error() != "Error: no such order" {
			t.Errorf("reject: %v", err)
		}
		for _, args := range []string{"null", "[]", `"A1"`, "1"} {
			_, err = call(t, c, "refund", args)
			wantError(t, err, "TypeError: srv.refund: the argument must be an object")
		}
		cycle := map[string]any{"id": 1}
		cycle["self"] = cycle
		args, _, err := value.Encode(cycle, 1<<10)
		check(t, err)
		_, err = find(t, c, "refund").Call(t.Context(), args)
		wantError(t, err, "TypeError", ".self")
	})
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	eachTransport(t, func(t *testing.T, c *Client) {
		var all sync.WaitGroup
		for i := range 32 {
			all.Go(func() {
				wantResult(t, c, "refund", fmt.Sprintf(`{"id":%d,"delayMs":%d}`, i, 32-i), fmt.Sprintf(`{"refunded":%d}`, i))
			})
		}
		all.Wait()
	})
}

func TestOversizedResultCostsOnlyItsCall(t *testing.T) {
	eachTransport(t, func(t *testing.T, c *Client) {
		_, err := call(t, c, "large", fmt.Sprintf(`{"bytes":%d}`, MaxMessageBytes+64<<10))
		wantTransportError(t, err, true)
		wantResult(t, c, "large", `{"bytes":2}`, `"xx"`)
	})
}

func TestCancelAndCloseEndCallsInFlight(t *testing.T) {
	eachTransport(t, func(t *testing.T, c *Client) {
		refund, failed := find(t, c, "refund"), make(chan error)
		start := func(ctx context.Context, id, then string) {
			args := parse(t, `{"id":"`+id+`","delayMs":3600000}`)
			go func() {
				_, err := refund.Call(ctx, args)
				failed <- err
			}()
			testkit.Eventually(t, "the call has arrived", func() bool { return effects() == then })
		}
		ctx, cancel := context.WithCancel(t.Context())
		start(ctx, "A", "A")
		cancel()
		err := <-failed
		if wantTransportError(t, err, true); !errors.Is(err, context.Canceled) {
			t.Errorf("%v hides the cancellation", err)
		}

		start(t.Context(), "B", "A B")
		c.Close()
		wantTransportError(t, <-failed, true)
		_, err = call(t, c, "refund", `{"id":"C"}`)
		if wantTransportError(t, err, false); effects() != "A B" {
			t.Errorf("effects: %s", effects())
		}
	})
}

func TestSchemasAreKeptAsWritten(t *testing.T) {
	const schema = `{"type":"object","properties":{"z":{"const":9007199254740993},"a":{}}}`
	page, err := readPage([]byte(`{"tools":[7,{"name":"odd","description":5,"inputSchema":null},{"name":"exact","inputSchema":` + schema + `}]}`))
	if err != nil || len(page.Tools) != 2 {
		t.Fatal(page, err)
	}
	if input, _ := (Tool{Spec: page.Tools[0]}).Schemas(); input != nil {
		t.Errorf("a null schema became %s", input)
	}
	if input, output := (Tool{Spec: page.Tools[1]}).Schemas(); string(input) != schema || output != nil {
		t.Errorf("got %s and %s", input, output)
	}
}

func TestBlocksThatWouldBeLost(t *testing.T) {
	const image = `[{"type":"image","data":"AA==","mimeType":"image/png"}]`
	for result, want := range map[string]string{
		`{"structuredContent":{"w":1},"content":` + image + `}`:                   `{"w":1,"content":` + image + `}`,
		`{"structuredContent":{ },"content":` + image + `}`:                       `{"content":` + image + `}`,
		`{"structuredContent":{"content":1},"content":` + image + `}`:             `{"content":1}`,
		`{"content":[{"type":"text","text":"{}"},{"type":"text","text":"[1]"}]}`:  `[{},[1]]`,
		`{"content":[{"type":"text","text":"[1"},{"type":"text","text":"{\"a"}]}`: `"[1\n{\"a"`,
	} {
		if got, err := (Tool{}).result([]byte(result)); err != nil || string(value.JSON(got)) != want {
			t.Errorf("%s: got %s, %v", result, value.JSON(got), err)
		}
	}
}
