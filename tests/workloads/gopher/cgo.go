package main

// void spin_in_c(void);
// void call_back_into_go(void);
// void nest_in_c(int depth);
// void start_c_thread(void);
import "C"

func init() {
	modes["cgo"] = callC
	modes["callback"] = callCThatCallsBack
	modes["nested"] = nestForEver
	modes["thread"] = func() { C.start_c_thread() }
}

//go:noinline
func callC() {
	for {
		C.spin_in_c()
	}
}

//go:noinline
func callCThatCallsBack() {
	C.call_back_into_go()
}

//export spinInCallback
func spinInCallback() {
	spinPlainly()
}

//go:noinline
func nestForEver() {
	for {
		C.nest_in_c(2)
	}
}

// It does so little that most of the time goes on switching between the stacks.
//
//export nestInGo
func nestInGo(depth C.int) {
	C.nest_in_c(depth - 1)
}
