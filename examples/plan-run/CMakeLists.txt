# A project outside Graft, which finds a mesh and settings for a memory budget.

cmake_minimum_required(VERSION 3.25)
project(plan-run LANGUAGES CXX)

find_package(graft REQUIRED COMPONENTS planner)

add_executable(plan plan.cpp)
target_link_libraries(plan PRIVATE graft::Planner)
