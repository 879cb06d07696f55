package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/verbatim-hpc/verbatim/capture/internal/splice"
	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Open opens a trace, with the journals that a killed or running job has left in it, and with each
// job whose start was discarded spliced, beside the slices that a follower kept of it. That work goes to a
// temporary folder, which release removes; dir itself is not changed.
func Open(dir string) (trace *schema.Trace, release func(), err error) {
	o := &opening{dir: dir, resolver: symbols.NewResolver()}
	trace, err = o.open()
	if err == nil {
		trace, err = o.spliceAll(trace)
	}
	if err != nil {
		o.release()
		return nil, nil, err
	}
	return trace, o.release, nil
}

// opening is the work of opening a trace.
type opening struct {
	dir      string
	resolver *symbols.Resolver
	scratch  string

	mutex     sync.Mutex
	positions map[string]int64 // how far each journal was read
	running   map[string]bool
	elsewhere int
}

func (o *opening) release() {
	if o.scratch != "" {
		_ = os.RemoveAll(o.scratch)
	}
}

// folder returns the path of a temporary one.
func (o *opening) folder(name string) (path string, err error) {
	if o.scratch == "" {
		o.scratch, err = os.MkdirTemp("", "verbatim-")
	}
	return filepath.Join(o.scratch, name), err
}

const previewFolder = "journals"

func (o *opening) open() (*schema.Trace, error) {
	names, err := journalNames(o.dir)
	if err != nil {
		return nil, err
	}
	converted, _ := schema.ProcessNames(o.dir) // schema.Open reports its errors
	slices.Sort(converted)
	names = slices.DeleteFunc(names, func(name string) bool { _, found := slices.BinarySearch(converted, name); return found })
	if len(names) == 0 {
		return schema.Open(o.dir)
	}
	previews, err := o.folder(previewFolder)
	if err != nil {
		return nil, err
	}
	o.positions, o.running = map[string]int64{}, map[string]bool{}
	if err := inParallel(names, func(name string) error { return o.preview(name, previews) }); err != nil {
		return nil, err
	}
	trace, err := schema.Open(o.dir, previews)
	if errors.Is(err, schema.ErrEmpty) && o.elsewhere > 0 {
		err = fmt.Errorf("%s %w in scratch; run verbatim collect there", o.dir, errElsewhere)
	}
	return trace, err
}

func (o *opening) preview(name, into string) error {
	// A running process may discard a chapter that was about to be read.
	const tries = 5
	err, input, running := errDiscarded, &journal{}, false
	for try := 0; try < tries && errors.Is(err, errDiscarded); try++ {
		var files *journalFiles
		files, err = openJournalFiles(o.dir, name)
		if err == nil {
			input, running = &journal{journalFiles: files}, files.running()
			err = convert(input, into, o.resolver, true)
			files.close()
		}
	}
	// A collector may have taken it meanwhile, and the trace has it then.
	if _, gone := os.Lstat(journalPath(o.dir, name)); errors.Is(gone, fs.ErrNotExist) || errors.Is(err, errNothingJournaled) {
		return nil
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if errors.Is(err, errElsewhere) {
		o.elsewhere++
		return nil
	} else if err == nil {
		o.positions[name], o.running[name] = input.position, running
	}
	return err
}

func lacksStart(job []*schema.Process) bool {
	return slices.ContainsFunc(job, func(process *schema.Process) bool { return process.Omissions.SummaryBytes > 0 })
}

func (o *opening) spliceAll(trace *schema.Trace) (*schema.Trace, error) {
	if !lacksStart(trace.Processes) {
		return trace, nil
	}
	spliced, err := o.folder("spliced")
	for _, job := range schema.Jobs(trace.Processes) {
		if err == nil && lacksStart(job) {
			err = splice.Write(spliced, trace, job, &splice.Cursor{}, true)
		}
	}
	if err != nil {
		return nil, err
	}
	trace, err = schema.Open(spliced, append([]string{o.dir, filepath.Join(o.scratch, previewFolder)}, keptSlices(o.dir)...)...)
	if err == nil {
		trace.Dir = o.dir
	}
	return trace, err
}
