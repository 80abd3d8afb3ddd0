package codemode_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/script"
)

func Example() {
	type Query struct {
		Status string `json:"status,omitempty" jsonschema:"Only orders in this state."`
	}
	type Order struct {
		ID     string    `json:"id"`
		Total  float64   `json:"total"`
		Placed time.Time `json:"placed"`
	}
	api := codemode.New([]codemode.Tool{
		codemode.Func("store.listOrders", "Lists the orders.", func(context.Context, Query) ([]Order, error) {
			return []Order{{ID: "A1", Total: 120}, {ID: "C3", Total: 80}}, nil
		}),
	})
	fmt.Print(api.Declarations()) // api.Definition() has these, for the model's SDK

	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	code := `const orders = await store.listOrders({status: "damaged"})
		return {owed: orders.reduce((sum, order) => sum + order.total, 0)}`
	// A failure is in the result too, and Render puts it to the model.
	res, _ := runner.Run(context.Background(), script.Request{Source: code, Functions: api.Functions()})
	fmt.Println(codemode.Render(res, 0).Text)
	// Output:
	// declare const store: {
	//   /** Lists the orders. */
	//   listOrders(args?: {
	//     /** Only orders in this state. */
	//     status?: string;
	//   }): Promise<{ id: string; total: number; placed: Date }[]>;
	// };
	// {"owed":200}
}
