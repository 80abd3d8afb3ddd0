// Command analyse queries a CSV file with SQL and Python in a sandbox, which needs
// only the machine's python3. With matplotlib it also draws a chart.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// The figures are made up.
//
//go:embed sales.csv
var sales []byte

const byRegion = `
SELECT region, sum(units) AS units, round(sum(units * price), 2) AS revenue
FROM 'sales.csv' GROUP BY region ORDER BY revenue DESC`

const byMonth = `
import collections, csv
revenue = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    revenue[row["date"][:7]] += int(row["units"]) * float(row["price"])
print("best month: {} ({:.2f})".format(*revenue.most_common(1)[0]))`

// This cell uses the variable that the one before it made.
const chart = `
import matplotlib.pyplot as plt
plt.bar(list(revenue), list(revenue.values()))
plt.title("Revenue by month");`

func main() {
	chartPath := flag.String("chart", "revenue.png", "where to save the chart")
	flag.Parse()
	if err := analyse(context.Background(), *chartPath); err != nil {
		log.Fatal(err)
	}
}

func analyse(ctx context.Context, chartPath string) (err error) {
	backend, err := local.New(local.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()
	sb, err := sandbox.Open(ctx, backend, sandbox.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sb.Close()) }() // which closes its interpreters too
	if err := sb.WriteFile(ctx, "sales.csv", sales); err != nil {
		return err
	}

	sql, err := sb.Interpreter(ctx, sandbox.InterpreterConfig{Language: sandbox.SQL})
	if err != nil {
		return err
	}
	res, err := run(ctx, sql, byRegion)
	if err != nil {
		return err
	}
	fmt.Println(res.Value().Text) // Value().Table has the typed rows

	python, err := sb.Interpreter(ctx, sandbox.InterpreterConfig{Language: sandbox.Python})
	if err != nil {
		return err
	}
	if _, err := run(ctx, python, byMonth); err != nil {
		return err
	}
	res, err = run(ctx, python, chart)
	if thrown := (*sandbox.CellError)(nil); errors.As(err, &thrown) && thrown.Name == "ModuleNotFoundError" {
		fmt.Println("no chart:", thrown.Message)
		return nil
	} else if err != nil {
		return err
	}
	fmt.Println("chart:", chartPath)
	return os.WriteFile(chartPath, res.Outputs[0].PNG, 0o644)
}

// run runs a cell, and takes an exception in it for an error.
func run(ctx context.Context, in *sandbox.Interpreter, code string) (*sandbox.CellResult, error) {
	res, err := in.Run(ctx, sandbox.Cell{Code: code, Stdout: os.Stdout})
	if err == nil && res.Error != nil {
		err = res.Error
	}
	return res, err
}
