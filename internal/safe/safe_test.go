package safe

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"halo.c:42 ünï":       "halo.c:42 ünï",
		"a\x1b[2Jb\r\n":       `a\x1b[2Jb\r\n`,
		"\u009b31m \u202eexe": `\u009b31m \u202eexe`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	const encoded, want = "{\n \"ü\u009b\x7f\u202e\U000e0001\"}", "{\n " + `"ü\u009b\u007f\u202e\udb40\udc01"}`
	if got := JSON(encoded); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
