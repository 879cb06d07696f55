package table

import (
	"testing"
	"time"
)

// wideRow is as large as an event.
type wideRow [41]int64

// wideColumn is a variable, so that its accessor is not inlined, as no real column's is.
var wideColumn = Column[wideRow]{Int: func(row *wideRow) *int64 { return &row[7] }}

func BenchmarkField(b *testing.B) {
	rows, integers := make([]wideRow, stripRows), make([]int64, stripRows)
	compare(b, "set", func() { wideColumn.set(rows, integers) }, func() {
		for i, value := range integers {
			*wideColumn.Int(&rows[i]) = value
		}
	})
	compare(b, "get", func() { wideColumn.get(rows, integers) }, func() {
		for i := range integers {
			integers[i] = *wideColumn.Int(&rows[i])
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
