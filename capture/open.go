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

// Open opens a trace without changing dir. Unlike schema.Open, it also
//
//   - converts the journals that a killed or running job has left,
//   - adds the slices that a follower saved, if the trace may lack their calls, and
//   - splices each job whose start was discarded, so that it can be checked.
//
// The results go to a temporary folder, which release removes.
func Open(dir string) (trace *schema.Trace, release func(), err error) {
	o := &opener{dir: dir, resolver: symbols.NewResolver()}
	trace, err = o.open()
	if err == nil {
		trace, err = o.complete(trace)
	}
	if err != nil {
		o.release()
		return nil, nil, err
	}
	return trace, o.release, nil
}

// opener is the state of one call of Open.
type opener struct {
	dir      string
	resolver *symbols.Resolver
	scratch  string // the temporary folder, once it is needed

	mutex     sync.Mutex
	elsewhere []string // the journals in other machines' scratch
}

func (o *opener) release() {
	if o.scratch != "" {
		_ = os.RemoveAll(o.scratch)
		temporaryFolders.Delete(o.scratch)
	}
}

// temporaryFolders has, as its keys, the paths of those that Open has made and that have not been released.
var temporaryFolders sync.Map

// ReleaseAll removes the temporary folders of all traces that are open or being opened. It is for a process that is
// about to end.
func ReleaseAll() {
	for path := range temporaryFolders.Range {
		_ = os.RemoveAll(path.(string))
	}
}

// folder returns the path of a subfolder of the temporary folder.
func (o *opener) folder(name string) (path string, err error) {
	if o.scratch == "" {
		o.scratch, err = os.MkdirTemp("", "verbatim-")
		temporaryFolders.Store(o.scratch, true)
	}
	return filepath.Join(o.scratch, name), err
}

const previewFolder = "journals"

func (o *opener) open() (*schema.Trace, error) {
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
	if err := inParallel(names, func(name string) error { return o.preview(name, previews) }); err != nil {
		return nil, err
	}
	trace, err := schema.Open(o.dir, previews)
	if kept := keptSlices(o.dir); errors.Is(err, schema.ErrEmpty) && len(kept) > 0 {
		trace, err = schema.Open(o.dir, kept...)
	}
	if errors.Is(err, schema.ErrEmpty) && len(o.elsewhere) > 0 {
		err = fmt.Errorf("%s %w in scratch; run verbatim collect there", o.dir, errElsewhere)
	}
	return trace, err
}

func (o *opener) preview(name, into string) error {
	err := preview(o.dir, name, conversion{dir: into, resolver: o.resolver})
	// A collector may have removed the journal meanwhile, in which case the process is in the trace.
	if _, gone := os.Lstat(journalPath(o.dir, name)); errors.Is(gone, fs.ErrNotExist) || errors.Is(err, errNothingJournaled) {
		return nil
	}
	if errors.Is(err, errElsewhere) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.elsewhere = append(o.elsewhere, name)
		return nil
	}
	return err
}

func lacksStart(job []*schema.Process) bool {
	return slices.ContainsFunc(job, func(process *schema.Process) bool { return process.Omissions.SummaryBytes > 0 })
}

// complete adds the followers' saved slices if the trace may lack their calls, and splices the jobs whose start was
// discarded.
func (o *opener) complete(trace *schema.Trace) (_ *schema.Trace, err error) {
	folders := []string{o.dir}
	if o.scratch != "" {
		folders = append(folders, filepath.Join(o.scratch, previewFolder))
	}
	if kept := keptSlices(o.dir); len(kept) > 0 && (lacksStart(trace.Processes) || len(o.elsewhere) > 0) {
		folders = append(folders, kept...)
		trace, err = schema.Open(o.dir, folders[1:]...)
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(o.elsewhere)
	unreadable := append(trace.Unreadable, o.elsewhere...)
	if lacksStart(trace.Processes) {
		trace, err = o.spliceAll(trace, folders)
		if err != nil {
			return nil, err
		}
	}
	trace.Dir, trace.Unreadable = o.dir, unreadable
	return trace, nil
}

func (o *opener) spliceAll(trace *schema.Trace, folders []string) (*schema.Trace, error) {
	spliced, err := o.folder("spliced")
	for _, job := range schema.Jobs(trace.Processes) {
		if err == nil && lacksStart(job) {
			err = splice.Write(spliced, trace, job)
		}
	}
	if err != nil {
		return nil, err
	}
	return schema.Open(spliced, folders...)
}
