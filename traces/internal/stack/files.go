package stack

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Must ends the test if a step of its set-up failed.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Read returns a file's contents.
func Read(t testing.TB, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	Must(t, err)
	return string(contents)
}

// Write creates or replaces a file that its owner can also execute.
func Write(t testing.TB, path, contents string) {
	t.Helper()
	Must(t, os.WriteFile(path, []byte(contents), 0o700))
}

// Glob returns the files that match a pattern, and requires at least one.
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	Must(t, err)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

// Site is the first line of a source under traces/ that holds text, as a report would name it.
func Site(t testing.TB, source, text string) string {
	t.Helper()
	before, _, found := strings.Cut(Read(t, Path("traces/"+source)), text)
	if !found {
		t.Fatalf("%s does not contain %q", source, text)
	}
	return fmt.Sprintf("%s:%d", filepath.Base(source), strings.Count(before, "\n")+1)
}
