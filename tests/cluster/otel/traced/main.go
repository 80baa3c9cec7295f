// For each line of its input, traced serves two requests at once under OpenTelemetry's SDK, and
// prints each one's name, trace id and span id. Each burns CPU, and then waits for the same lock.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	otelpyroscope "github.com/grafana/otel-profiling-go"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

var (
	tracer = otelpyroscope.NewTracerProvider(sdk.NewTracerProvider()).Tracer("shop")
	prices sync.Mutex
)

//go:noinline
func burn() {
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
	}
}

//go:noinline
func cart() { burn() }

//go:noinline
func search() { burn() }

//go:noinline
func readPrices() {
	prices.Lock()
	defer prices.Unlock()
}

func serve(name string, work func()) string {
	_, span := tracer.Start(context.Background(), name)
	defer span.End()
	work()
	readPrices()
	return fmt.Sprint(name, " ", span.SpanContext().TraceID(), " ", span.SpanContext().SpanID())
}

func main() {
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		served := make(chan string)
		prices.Lock()
		go func() { served <- serve("cart", cart) }()
		go func() { served <- serve("search", search) }()
		time.Sleep(1300 * time.Millisecond)
		prices.Unlock()
		fmt.Println(<-served)
		fmt.Println(<-served)
	}
}
