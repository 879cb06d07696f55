package traces_test

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// browse opens a trace's HTML report in Chromium, and returns the document as it was parsed and as it looks.
func browse(t *testing.T, trace string, flags ...string) (document string, picture image.Image) {
	t.Helper()
	dir := t.TempDir()
	page, screenshot := filepath.Join(dir, "report.html"), filepath.Join(dir, "report.png")
	stack.Verbatim(append([]string{"check", trace, "--format", "html", "-o", page}, flags...)...).Run(t).RequireStatus(t, 1)
	chromium := strings.Fields("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --window-size=1200,1600 --dump-dom")
	if os.Geteuid() == 0 {
		chromium = append(chromium, "--no-sandbox")
	}
	chromium = append(chromium, "--user-data-dir="+filepath.Join(dir, "profile"), "--screenshot="+screenshot, "file://"+page)
	document = stack.Command{Args: chromium}.Run(t).RequireStatus(t, 0).Stdout
	picture, err := png.Decode(strings.NewReader(stack.Read(t, screenshot)))
	stack.Must(t, err)
	return document, picture
}

// lastBar returns the ends of the lowest long line of a colour.
func lastBar(picture image.Image, shade color.RGBA) (left, right int) {
	for y := range picture.Bounds().Dy() {
		for x, start := 0, 0; x < picture.Bounds().Dx(); x++ {
			if color.RGBAModel.Convert(picture.At(x, y)) != shade {
				start = x + 1
			} else if x-start > 300 && y < 1050 {
				left, right = start, x
			}
		}
	}
	return left, right
}

func TestSlowCIHTMLDrawsAShiftedPut(t *testing.T) {
	t.Parallel()
	document, picture := browse(t, traceOf(t, realBug(stack.MPICH5, "win_allocate_shift").With("put-shift")))
	for _, pattern := range []string{
		`MPI_Put landed 8 bytes early`, `<td class="differs">3</td>`, `wanted: bytes 0 to 23`, `written at: bytes -8 to 15`,
		`the allocation: bytes 0 to 23`, `class="call fault"[^>]*><title>MPI_Put at`, `class="call +promise"[^>]*><title>MPI_Win_fence at`,
		`class="arrow"`, `0 → 1: 24 B`, `<td>100%</td>`, `libmpi\.so\.12`,
	} {
		if !regexp.MustCompile(pattern).MatchString(document) {
			t.Errorf("the page lacks %s", pattern)
		}
	}
	if outside := regexp.MustCompile(`<script|<img|src=|href="[^#d]|url\([^#]`).FindString(document); outside != "" {
		t.Errorf("the page must stand alone, and has %s", outside)
	}
	// 8 bytes are a third of the put's length.
	wantedLeft, wantedRight := lastBar(picture, color.RGBA{0x24, 0x63, 0xd6, 0xff})
	seenLeft, seenRight := lastBar(picture, color.RGBA{0xe8, 0x83, 0x0c, 0xff})
	if third := (wantedRight - wantedLeft) / 3; third == 0 || max(wantedLeft-seenLeft-third, seenLeft+third-wantedLeft, wantedRight-seenRight-third) > 4 {
		t.Errorf("the wanted bytes are drawn from %d to %d, and the seen ones from %d to %d", wantedLeft, wantedRight, seenLeft, seenRight)
	}
}

func TestSlowCITextFromATraceStaysText(t *testing.T) {
	t.Parallel()
	const markup, escapes = `"><img src=x onerror=alert(1)>`, "\x1b[2J\u009b31m\u202e"
	source, built := filepath.Join(t.TempDir(), "relay.c"), filepath.Join(t.TempDir(), "relay")
	rename := `#line 1 "file` + strings.ReplaceAll(markup, `"`, `\"`) + escapes + ".c\"\n"
	stack.Write(t, source, rename+stack.Read(t, stack.Path("traces/"+relaySource)))
	stack.Command{Args: []string{"mpicc.mpich", "-g", "-w", "-pipe", source, "-o", built}}.Run(t).RequireStatus(t, 0)
	program := built + markup + escapes
	stack.Must(t, os.Rename(built, program))

	script := "</code></pre></style><script>alert(1)</script>\n" + escapes
	job := relay("FAULTY_RANK=1", "UCX_NOTE="+script).With("flip-bit")
	job.Source, job.Command = "", []string{program, script}
	trace := filepath.Join(t.TempDir(), "trace"+markup+escapes)
	onHosts(t, job, "a", "host"+markup+escapes, "c").Recorder(t, stack.Trace(trace)).Run(t).RequireStatus(t, 0)
	good, exported := traceOf(t, relay()), filepath.Join(t.TempDir(), "exported")

	stack.Verbatim("export", trace, "--format", "pprof", "-o", exported).Run(t).RequireStatus(t, 0)
	commands := []stack.Command{pprof(exported, "-lines", "-traces"), stack.Verbatim("doctor", program),
		stack.Verbatim("export", trace, "--format", "perfetto", "-o", "/dev/stdout"), stack.Verbatim("show", trace, "--rank", "7")}
	for _, arguments := range [][]string{
		{"check"}, {"check", "--format", "json"}, {"check", "--format", "html"}, {"check", "--ignore", "wrong-data"},
		{"show"}, {"show", "--finding", "1", "--buffers"}, {"diff", good}, {"diff", "--format", "json", good},
	} {
		commands = append(commands, stack.Verbatim(append(arguments, trace)...))
	}
	for _, command := range commands {
		result := command.Run(t)
		output := result.Stdout + result.Stderr
		if !strings.Contains(output, "onerror=alert(1)") || strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' }) {
			t.Errorf("want the names spelled out, and no control character\n%q", result)
		}
	}

	document, _ := browse(t, trace, "--paths")
	for _, name := range []string{"file", "host", "trace"} {
		if text := name + `"&gt;&lt;img src=x onerror=alert(1)&gt;\x1b[2J\u009b31m\u202e`; !strings.Contains(document, text) {
			t.Errorf("the page lacks the text %s", text)
		}
	}
	if strings.Contains(document, "<img") || strings.Contains(document, "<script") || !strings.Contains(document, "&lt;script&gt;alert(1)") {
		t.Errorf("a name became markup\n%s", document)
	}
}
