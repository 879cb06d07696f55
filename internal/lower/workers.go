package lower

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Worker names a UCP worker by its process's index in the job, and its handle there.
type Worker struct {
	Process int
	Handle  int64
}

// Workers returns the job's workers by their identities.
func (j *Job) Workers() map[int64]Worker {
	all := map[int64]Worker{}
	for worker, identity := range j.workers.identities {
		if j.workers.byIdentity[identity] == worker.process {
			all[identity] = Worker{worker.process.Index, worker.handle}
		}
	}
	return all
}

// PeerIdentity returns the identity of the worker that an endpoint reaches, by its address or through a socket; or 0.
func (j *Job) PeerIdentity(process *op.Process, endpoint *schema.Event) int64 {
	sockets := j.workers.sockets[processHandle{process, endpoint.Handle}]
	return cmp.Or(endpoint.Arg(schema.RoleIdentity), j.workers.listeners[socketPair{sockets.remote, sockets.local}])
}
