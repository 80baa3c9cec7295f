# Waits of each kind, beside idle threads. Each line of input plants one and prints its length.
require "fiddle"
require "monitor"

$stdout.sync = true
DELAY = 0.5
MUTEX = Mutex.new
MONITOR = Monitor.new
USLEEP = Fiddle::Function.new(Fiddle::Handle::DEFAULT["usleep"], [:int], :int, need_gvl: true)

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def hold(lock, started)
  lock.synchronize do
    started << true
    sleep DELAY
  end
end

def hold_mutex(started) = hold(MUTEX, started)
def take_mutex = MUTEX.synchronize { nil }
def hold_monitor(started) = hold(MONITOR, started)
def take_monitor = MONITOR.synchronize { nil }

# The other thread's read ends as this takes the GVL for the delay.
READER, WRITER = IO.pipe
WRITE = Fiddle::Function.new(Fiddle::Handle::DEFAULT["write"], %i[int voidp size_t], :int, need_gvl: true)

def hold_gvl(started)
  started << true
  sleep 0.01 until Thread.main.backtrace_locations.any? { _1.base_label == "take_gvl" }
  WRITE.call(WRITER.fileno, "x", 1)
  USLEEP.call((DELAY * 1e6).to_i)
end

def take_gvl = READER.read(1)

def plant(kind)
  started = Queue.new
  holder = Thread.new { send("hold_#{kind}", started) }
  started.pop
  start = now
  send("take_#{kind}")
  puts now - start
  holder.join
end

def look_for_work
  jobs = Queue.new
  guard = Mutex.new
  condition = ConditionVariable.new
  Thread.new { loop { jobs.pop } }
  Thread.new { loop { guard.synchronize { condition.wait(guard, 0.3) } } }
  loop { jobs << Thread.new { sleep 0.3 }.value }
end

Thread.new { look_for_work }
puts "ready"
$stdin.each_line { plant(_1.strip) }
