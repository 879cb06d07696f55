package table

import (
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

// wideRow is as large as an event.
type wideRow [41]int64

// wideColumn is a variable, so that its accessor is not inlined, as no real column's is.
var wideColumn = Column[wideRow]{Int: func(row *wideRow) *int64 { return &row[7] }}

func BenchmarkField(b *testing.B) {
	rows, integers, values := make([]wideRow, stripRows), make([]int64, stripRows), make([]parquet.Value, stripRows)
	compare(b, "set", func() { wideColumn.set(rows, integers) }, func() {
		for i, value := range integers {
			*wideColumn.Int(&rows[i]) = value
		}
	})
	compare(b, "get", func() { wideColumn.get(rows, values) }, func() {
		for i := range values {
			values[i] = parquet.Int64Value(*wideColumn.Int(&rows[i]))
		}
	})
}

// compare takes the fastest of many short rounds, which other work on the machine cannot slow down.
func compare(b *testing.B, name string, stepping, calling func()) {
	b.Run(name, func(b *testing.B) {
		fastest := [...]time.Duration{time.Hour, time.Hour}
		for b.Loop() {
			for i, work := range [...]func(){stepping, calling} {
				began := time.Now()
				for range 100 {
					work()
				}
				fastest[i] = min(fastest[i], time.Since(began))
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(fastest[1])/float64(fastest[0]), "times-as-fast")
	})
}
