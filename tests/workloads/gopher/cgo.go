package main

// void spin_in_c(void);
// void call_back_into_go(void);
import "C"

func init() {
	modes["cgo"] = callC
	modes["callback"] = callCThatCallsBack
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
