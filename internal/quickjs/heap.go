package quickjs

import (
	"fmt"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

const (
	// bootSpace is the room for the heap image, on top of a run's own memory.
	bootSpace = 4 << 20
	// warmSpace is how much of the heap stays resident between runs.
	warmSpace = 2 << 20
)

// heap is the memory of a VM, and the image that it returns to.
type heap struct {
	*arena
	base, size uintptr
	image      []byte
	gcAt       uint64 // the collection threshold last set here
}

// Snapshot records the present heap as the one that [VM.Reset] restores.
// Values made so far stay valid for the life of the VM.
func (vm *VM) Snapshot() {
	lib.XJS_RunGC(vm.tls, vm.rt)
	h := &vm.heap
	clear(span[byte](h.top, int(h.peak-h.top)))
	h.peak = h.top
	h.image = append([]byte(nil), span[byte](h.base, int(h.top-h.base))...)
}

// Reset restores the heap of [VM.Snapshot] and zeroes the rest of the arena,
// whatever state the engine was left in. Every later Value becomes invalid.
func (vm *VM) Reset() error {
	h := &vm.heap
	start, warmEnd := h.base+uintptr(len(h.image)), h.base+warmSpace
	if h.peak > warmEnd {
		if err := discardPages(warmEnd, h.size-warmSpace); err != nil {
			return fmt.Errorf("release the heap: %w", err)
		}
	}
	clear(span[byte](start, int(min(h.peak, warmEnd)-start)))
	copy(span[byte](h.base, len(h.image)), h.image)
	vm.rejections.reset()
	vm.stringifier, vm.parser = stringifier{}, parser{}
	vm.started, vm.interrupted = nil, nil
	return nil
}

// SetLimits bounds the memory that may be allocated beyond the image, and the
// depth of calls. The memory may not exceed the capacity given to [New].
func (vm *VM) SetLimits(memory int64, depth int) {
	h := &vm.heap
	h.end = h.base + min(uintptr(len(h.image))+uintptr(memory), h.size)
	vm.planCollection()
	lib.XJS_SetMaxStackSize(vm.tls, vm.rt, uint64(depth))
}

// PeakMemory returns the most memory used beyond the image since the last Reset.
func (vm *VM) PeakMemory() int64 {
	return int64(vm.heap.peak-vm.heap.base) - int64(len(vm.heap.image))
}

// planCollection chooses when the cycle collector runs next. The engine's own
// rule (at 1.5 times the live size) collects small heaps needlessly often, and
// lets garbage exhaust nearly full ones.
func (vm *VM) planCollection() {
	h := &vm.heap
	limit := h.end - h.base
	h.gcAt = uint64(h.used + min(max(h.used, limit/8), (limit-h.used)/4))
	vm.runtime().Fmalloc_gc_threshold = h.gcAt
}

// allocated finishes every allocation. The engine never sees one fail: its
// out-of-memory paths are its least tested, and a program must not catch the
// failure and go on.
func (vm *VM) allocated(state, p uintptr) uintptr {
	if p == 0 {
		vm.Abort(ErrMemory)
	}
	at[lib.TJSMallocState](state).Fmalloc_size = uint64(vm.heap.used)
	if vm.rt != 0 && vm.runtime().Fmalloc_gc_threshold != vm.heap.gcAt {
		vm.planCollection()
	}
	return p
}

func heapMalloc(_ *libc.TLS, state uintptr, n uint64) uintptr {
	return current.allocated(state, current.heap.alloc(uintptr(n)))
}

func heapFree(_ *libc.TLS, state, p uintptr) {
	if p != 0 {
		current.heap.free(p)
		at[lib.TJSMallocState](state).Fmalloc_size = uint64(current.heap.used)
	}
}

func heapRealloc(tls *libc.TLS, state, p uintptr, n uint64) uintptr {
	switch {
	case n == 0:
		heapFree(tls, state, p)
		return 0
	case p == 0:
		return heapMalloc(tls, state, n)
	}
	return current.allocated(state, current.heap.realloc(p, uintptr(n)))
}

func heapUsableSize(_ *libc.TLS, p uintptr) uint64 { return uint64(usableSize(p)) }
