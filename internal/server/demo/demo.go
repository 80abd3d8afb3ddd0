// Package demo is a small shop for scripts to try. It has no state and no effect.
package demo

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// Global is the shop's name in scripts.
const Global = "shop"

// Rules are the calls that always wait for approval. A run needs them among its labels.
var Rules = []string{"shop.refund", "shop.sendEmail"}

type order struct {
	ID         string  `json:"id"`
	CustomerID string  `json:"customerId"`
	Item       string  `json:"item"`
	Total      float64 `json:"total"`
	Status     string  `json:"status" jsonschema:"paid, shipped, delivered or damaged."`
}

type customer struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Email string `json:"email"`
	Tier  string `json:"tier"`
}

var orders = []order{
	{"ord_1001", "cus_1", "Saddle blanket", 64.5, "delivered"},
	{"ord_1002", "cus_2", "Riding helmet", 129, "damaged"},
	{"ord_1003", "cus_3", "Hoof pick", 8.25, "shipped"},
	{"ord_1004", "cus_1", "Leather bridle", 210, "paid"},
	{"ord_1005", "cus_4", "Feed bucket", 18, "damaged"},
	{"ord_1006", "cus_2", "Grooming kit", 42.75, "delivered"},
}

var customers = []customer{
	{"cus_1", "Mira Okafor", "mira@example.com", "gold"},
	{"cus_2", "Jonas Lind", "jonas@example.com", "standard"},
	{"cus_3", "Priya Raman", "priya@example.com", "gold"},
	{"cus_4", "Tomás Vidal", "tomas@example.com", "standard"},
}

// API returns the shop's functions, behind the run's rules.
func API() *codemode.API {
	tools := []codemode.Tool{
		codemode.Func("shop.listOrders", "Lists the orders.", listOrders),
		codemode.Func("shop.getCustomer", "Gives the customer with an id.", getCustomer),
		codemode.Func("shop.refund", "Refunds all or part of an order. It waits for approval.", refund),
		codemode.Func("shop.sendEmail", "Pretends to send an email. It waits for approval.", sendEmail),
	}
	for i, tool := range tools {
		tools[i].Idempotent = true
		tools[i].Call = func(ctx context.Context, args script.Value) (script.Value, error) {
			if err := approval.Check(ctx, []string{tool.Name}); err != nil {
				return script.Value{}, err
			}
			return tool.Call(ctx, args)
		}
	}
	return codemode.New(tools)
}

type filter struct {
	Status string `json:"status,omitempty" jsonschema:"Only those that are paid, shipped, delivered or damaged."`
}

func listOrders(_ context.Context, f filter) ([]order, error) {
	return slices.DeleteFunc(slices.Clone(orders), func(o order) bool { return f.Status != "" && o.Status != f.Status }), nil
}

func getCustomer(_ context.Context, id string) (customer, error) {
	i := slices.IndexFunc(customers, func(c customer) bool { return c.ID == id })
	if i < 0 {
		return customer{}, js.Errorf("there is no customer %.40q", id)
	}
	return customers[i], nil
}

type refundRequest struct {
	OrderID string  `json:"orderId"`
	Amount  float64 `json:"amount"`
}

type receipt struct {
	RefundID string  `json:"refundId"`
	OrderID  string  `json:"orderId"`
	Amount   float64 `json:"amount"`
}

func refund(ctx context.Context, r refundRequest) (receipt, error) {
	i := slices.IndexFunc(orders, func(o order) bool { return o.ID == r.OrderID })
	if i < 0 {
		return receipt{}, js.Errorf("there is no order %.40q", r.OrderID)
	} else if total := orders[i].Total; r.Amount <= 0 || r.Amount > total {
		return receipt{}, js.Errorf("the amount must be above 0 and at most %v", total)
	}
	return receipt{newID(ctx, "ref_"), r.OrderID, r.Amount}, nil
}

type email struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
	Body    string `json:"body"`
}

type sent struct {
	MessageID string `json:"messageId"`
	To        string `json:"to"`
}

func sendEmail(ctx context.Context, e email) (sent, error) {
	return sent{newID(ctx, "msg_"), e.To}, nil
}

func newID(ctx context.Context, prefix string) string {
	call, _ := script.CallFrom(ctx)
	return prefix + call.IdempotencyKey[:8]
}
