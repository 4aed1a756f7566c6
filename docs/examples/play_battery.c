/* Reads observations and bounds as lines of numbers, and prints the power for each. */
#include <stdio.h>

#include "policy.h"

static int read_floats(float *values, int count) {
    int read = 0;
    while (read < count && scanf("%f", &values[read]) == 1) ++read;
    return read == count;
}

int main(void) {
    float observation[POLICY_OBSERVATION_SIZE], bounds[POLICY_ACTION_BOUNDS_SIZE], power[POLICY_ACTION_SIZE];
    while (read_floats(observation, POLICY_OBSERVATION_SIZE) && read_floats(bounds, POLICY_ACTION_BOUNDS_SIZE)) {
        policy_act(observation, bounds, power);
        printf("%.9g\n", power[0]);
        fflush(stdout);
    }
    return 0;
}
