// The kind of program that a model writes: two lookups at once, an action that
// needs a person's approval, and a small answer.
const [orders, invoices] = await Promise.all([
  store.listOrders(input.customer),
  billing.listInvoices(input.customer),
]);

const paid = new Map<string, number>();
for (const invoice of invoices) {
  paid.set(invoice.orderId, (paid.get(invoice.orderId) ?? 0) + invoice.cents);
}

const unpaid: string[] = [];
let refundedCents = 0;
for (const order of orders) {
  const balance = (paid.get(order.id) ?? 0) - order.cents;
  if (balance < 0) unpaid.push(order.id);
  if (balance > 0) refundedCents += await billing.refund(order.id, balance);
}

return { orders: orders.length, unpaid, refundedCents };
