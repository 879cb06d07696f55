package codec

import (
	"reflect"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// stepType is a type that an op.Step can have.
type stepType struct {
	of  reflect.Type
	new func() (op.Step, unsafe.Pointer)
}

func step[T any, Pointer interface {
	*T
	op.Step
}]() stepType {
	return stepType{reflect.TypeFor[T](), func() (op.Step, unsafe.Pointer) {
		pointer := new(T)
		return Pointer(pointer), unsafe.Pointer(pointer)
	}}
}

// stepTypes lists them all. op.Step is the only interface that a message may hold.
var stepTypes = []stepType{
	step[op.At](), step[op.Enqueue](), step[op.Post](), step[op.Await](), step[op.Enter](), step[op.Leave](), step[op.PossibleSync](),
	step[op.WindowSnapshot](), step[op.Interval](), step[op.Issue](), step[op.UseBuffer](), step[op.Complete](), step[op.Finish](),
	step[order.PossibleSyncRun](), step[order.PossibleSyncSummary](), step[order.Advance](), step[order.Unrecorded](), step[order.Notify](), step[order.Waited](),
	step[op.Connect](), step[op.SendByContent](), step[op.CancelSend](), step[op.ReceiveByContent](), step[op.UnrecordedPeer](), step[op.LockWord](),
	step[op.Wait](), step[op.Join](), step[op.Free](), step[op.Attach](), step[op.Detach](), step[op.Scratch](), step[op.Share](), step[op.FileStep](),
	step[op.Key](), step[op.DeliveryGuarantee](), step[op.RemoteWriteCount](),
	step[sequence.Entered](), step[sequence.CommonClock](), step[sequence.LockHold](), step[sequence.TraceCutShort](),
}

// stepDescriptors has the descriptorOf a step of each type.
var stepDescriptors = func() (descriptors []unsafe.Pointer) {
	for _, t := range stepTypes {
		step, _ := t.new()
		descriptors = append(descriptors, descriptorOf(step))
	}
	return descriptors
}()

// descriptorOf returns the address of a step's type descriptor, which is faster to compare than a reflect.Type.
func descriptorOf(step op.Step) unsafe.Pointer {
	return reflect.ValueOf(reflect.TypeOf(step)).UnsafePointer()
}
