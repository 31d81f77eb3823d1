/* Linked with --wrap=dft_ring_make, this stands for a program that had no memory for a ring. */
void __wrap_dft_ring_make(void)
{
}
