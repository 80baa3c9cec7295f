<?php
// scenes.php SCENE: PHP with known stacks. Each scene prints when it is ready, and never ends.

namespace Shop;

function ready()
{
    echo "ready\n";
}

// Nothing here makes PHP save its instruction.
function spin($rounds = 100000)
{
    $left = $rounds;
    while ($left > 0) { $left--; } // @spin
}

function nap()
{
    usleep(5000); // @nap
}

class Sorter
{
    private $work;

    public function __construct($work)
    {
        $this->work = $work;
        $this->sort(); // @construct
    }

    private function sort()
    {
        ready();
        while (true) {
            array_map([$this, 'key'], range(1, 100)); // @sort
        }
    }

    public function key($item)
    {
        ($this->work)(); // @key
        return $item;
    }
}

// PHP calls C, which calls PHP.
function computing()
{
    new Sorter('Shop\spin'); // @computing
}

function waiting()
{
    new Sorter('Shop\nap'); // @waiting
}

function tiny($item)
{
    return $item + 1; // @tiny
}

// Much of the time goes on entering and leaving the eval loop.
function calls()
{
    $items = range(1, 100000);
    ready();
    while (true) {
        array_map('Shop\tiny', $items); // @calls
    }
}

function inner()
{
    yield 1;
    yield spin(300000);
}

function middle()
{
    yield from inner();
}

function outer()
{
    yield from middle();
}

function descend($depth)
{
    return $depth ? descend($depth - 1) + 1 : spin(300000);
}

function größe_λ()
{
    spin(300000);
}

function in_fiber()
{
    \Fiber::suspend();
    spin(300000);
}

function collect()
{
    for ($i = 0; $i < 5000; $i++) {
        $cycle = new \stdClass();
        $cycle->self = $cycle;
    }
    gc_collect_cycles();
}

function kinds()
{
    $anonymous = new class {
        public function __call($name, $arguments)
        {
            spin(300000);
        }
    };
    ready();
    while (true) {
        foreach (outer() as $_) {
        }
        descend(700);
        größe_λ();
        $anonymous->missing();
        eval('\Shop\spin(300000);');
        collect();
        if (PHP_VERSION_ID >= 80100) {
            $fiber = new \Fiber('Shop\in_fiber');
            $fiber->start();
            $fiber->resume();
        }
    }
}

// PCRE compiles each pattern to machine code, by default.
function matching()
{
    $text = str_repeat('the quick brown fox ', 500);
    ready();
    while (true) {
        preg_match('/(\w+) (?:\w+ )*?(\d+|lazy)\b/', $text); // @matching
    }
}

function tidy()
{
    gc_collect_cycles();
}

// For each line of input, the collector examines a large graph for that many seconds.
function pauses()
{
    $root = new \stdClass();
    for ($i = 0; $i < 100000; $i++) {
        $root->children[] = (object) ['parent' => $root];
    }
    ready();
    while ($line = fgets(STDIN)) {
        $end = microtime(true) + (float) $line;
        while (microtime(true) < $end) {
            $another = $root;
            $another = null;
            tidy();
        }
    }
}

function take_semaphore($semaphore)
{
    sem_acquire($semaphore);
    sem_release($semaphore);
}

// For each line of input, a child holds a semaphore that this process then needs.
function semaphore($key)
{
    $semaphore = sem_get((int) $key);
    ready();
    while (fgets(STDIN)) {
        [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        if (!pcntl_fork()) {
            sem_acquire($semaphore);
            fwrite($theirs, "held\n");
            usleep(300000);
            sem_release($semaphore);
            posix_kill(getmypid(), SIGKILL);
        }
        fgets($ours);
        take_semaphore($semaphore);
        pcntl_wait($status);
    }
    sem_remove($semaphore);
}

("Shop\\$argv[1]")(...array_slice($argv, 2)); // @main
