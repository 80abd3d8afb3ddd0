export const examples: { title: string; source: string }[] = [
  {
    title: "Refund, with approval",
    source: `// Refund the largest damaged order.
const orders = await shop.listOrders({ status: "damaged" });
const order = orders.sort((a, b) => b.total - a.total)[0];
const customer = await shop.getCustomer(order.customerId);
console.log(\`Refunding \${order.id} for \${customer.name}\`);

// This call pauses the run until a person answers.
const refund = await shop.refund({
  orderId: order.id,
  amount: order.total,
});

return { customer: customer.name, refund };
`,
  },
  {
    title: "Calls in parallel",
    source: `// Many calls, and one small answer for the model.
const orders = await shop.listOrders({});
const byCustomer = Map.groupBy(orders, (order) => order.customerId);

const rows = await Promise.all(
  [...byCustomer].map(async ([id, own]) => ({
    name: (await shop.getCustomer(id)).name,
    orders: own.length,
    spent: Math.round(own.reduce((sum, o) => sum + o.total, 0)),
  })),
);

console.log(\`\${orders.length} orders from \${rows.length} customers\`);
return rows.sort((a, b) => b.spent - a.spent);
`,
  },
  {
    title: "Handle a denial",
    source: `// A denial is an error that the script can catch.
const [order] = await shop.listOrders({});
const customer = await shop.getCustomer(order.customerId);

try {
  await shop.sendEmail({
    to: customer.email,
    subject: \`About order \${order.id}\`,
    body: "Thank you for shopping with us.",
  });
  return "sent";
} catch (error) {
  console.warn(error.message);
  return "not sent";
}
`,
  },
  {
    title: "An error and its line",
    source: `interface Parcel {
  address?: { city: string };
}

const parcel: Parcel = {};
console.log("Looking up the city");
return parcel.address!.city;
`,
  },
  {
    title: "What a script cannot reach",
    source: `// There is no network, no file and no environment.
const names = ["shop", "fetch", "process", "require", "WebSocket"];
return Object.fromEntries(names.map((name) => [name, name in globalThis]));
`,
  },
];
