package main

import (
	"context"
	"fmt"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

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

// functions are all that the program can reach.
var functions = script.Functions{
	"store.listOrders": script.Func(func(customer string) []order {
		fmt.Println("  listing orders")
		return orders[customer]
	}).Idempotent(),
	"billing.listInvoices": script.Func(func(customer string) []invoice {
		fmt.Println("  listing invoices")
		return invoices[customer]
	}).Idempotent(),
	"billing.refund": script.Func(refund),
}

// refund is called twice: once to ask, and once with the answer.
func refund(ctx context.Context, orderID string, cents int) (int, error) {
	call, _ := script.CallFrom(ctx)
	if len(call.Answers) == 0 {
		return 0, script.Interrupt(fmt.Sprintf("Refund $%.2f for order %s?", float64(cents)/100, orderID))
	}
	var approved bool
	if err := call.Answers[0].Value.Decode(&approved); err != nil || !approved {
		return 0, js.Errorf("the refund was denied")
	}
	fmt.Printf("  refunding %s, with the idempotency key %s\n", orderID, call.IdempotencyKey)
	return cents, nil
}
