// Command orders runs a TypeScript program against two Go functions.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/paddock-sandbox/paddock/script"
)

//go:embed program.ts
var program string

type order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

type invoice struct {
	OrderID string `json:"orderId"`
	Cents   int    `json:"cents"`
}

var (
	orders   = map[string][]order{"acme": {{"A-1", 4200}, {"A-2", 1999}, {"A-3", 15000}}}
	invoices = map[string][]invoice{"acme": {{"A-1", 4200}, {"A-3", 15000}, {"A-3", 15000}}}
)

func main() {
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		log.Fatal(err)
	}
	res, err := runner.Run(context.Background(), script.Request{
		Source: program,
		Input:  map[string]string{"customer": "acme"},
		Functions: script.Functions{
			"store.listOrders":     script.Func(func(customer string) []order { return orders[customer] }),
			"billing.listInvoices": script.Func(func(customer string) []invoice { return invoices[customer] }),
		},
	})
	runner.Close()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Value)
}
