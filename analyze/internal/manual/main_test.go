package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheTablesAreCurrent(t *testing.T) {
	for name, rows := range tables() {
		path := filepath.Join("../../../docs", name)
		want, err := withRows(path, rows)
		if err != nil {
			t.Fatal(err)
		}
		if committed, err := os.ReadFile(path); err != nil || string(committed) != want {
			t.Errorf("docs/%s is out of date: run make docs (%v)", name, err)
		}
	}
}
