/* A library whose one function is called NAME. */
void run(void (*callback)(void));

__attribute__((noinline)) static void NAME(void (*callback)(void))
{
    callback();
}

void run(void (*callback)(void))
{
    NAME(callback);
}
