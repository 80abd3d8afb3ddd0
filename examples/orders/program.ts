// The kind of program that a model writes: two lookups at once, and a small answer.
const [orders, invoices] = await Promise.all([
  store.listOrders(input.customer),
  billing.listInvoices(input.customer),
]);

const paid = new Map<string, number>();
for (const invoice of invoices) {
  paid.set(invoice.orderId, (paid.get(invoice.orderId) ?? 0) + invoice.cents);
}

const balance = (order: { id: string; cents: number }): number => (paid.get(order.id) ?? 0) - order.cents;

return {
  orders: orders.length,
  unpaid: orders.filter((order) => balance(order) < 0).map((order) => order.id),
  overpaid: orders.filter((order) => balance(order) > 0).map((order) => order.id),
};
